"""Swagger UI, used as a person would."""

from waiting import TIMEOUT_SECONDS


class SwaggerPage:
    def __init__(self, page):
        self.page = page
        self.origin = None
        # Console errors (those of the Content Security Policy too), exceptions, dialogs, and requests to other sites.
        self.complaints = []
        page.set_default_timeout(TIMEOUT_SECONDS * 1000)
        page.on("console", lambda message: message.type == "error" and self.complaints.append(message.text))
        page.on("pageerror", lambda error: self.complaints.append(str(error)))
        page.on("dialog", lambda dialog: (self.complaints.append(f"dialog: {dialog.message}"), dialog.dismiss()))
        page.on("request", self._note_other_sites)

    def _note_other_sites(self, request):
        if not request.url.startswith((f"{self.origin}/", "data:", "blob:")):
            self.complaints.append(f"a request to {request.url}")

    def visit(self, origin, path="/docs"):
        self.origin = origin
        self.page.goto(origin + path)
        self.page.locator(".opblock-tag").first.wait_for()

    def choose(self, name):
        """Picks an API from the menu."""
        self.page.locator(".topbar select").select_option(label=name)
        self.page.locator(f'.info a[href$="/{name}.json"]:visible').wait_for()

    def authorize(self, token):
        self._submit({"#auth-bearer-value": token})

    def log_in(self, account):
        self._submit({"#oauth_username": account.name, "#oauth_password": account.password})

    def _submit(self, fields):
        self.page.locator(".auth-wrapper .authorize").click()
        form = self.page.locator(".modal-ux .auth-container", has=self.page.locator(next(iter(fields)))).last
        for field, text in fields.items():
            form.locator(field).fill(text)
        form.locator("button.authorize").click()
        self.page.locator(".modal-ux").get_by_text("Logout").first.wait_for()
        self.page.locator(".modal-ux .close-modal").click()

    def operation(self, operation_id):
        return self.page.locator(f'.opblock[id$="-{operation_id}"]')

    def open(self, operation_id):
        operation = self.operation(operation_id)
        operation.locator(".opblock-summary-control").click()
        operation.locator(".responses-wrapper .model-example").first.wait_for()
        return operation

    def call(self, operation, body=None, **parameters):
        """Tries out an open operation, and returns the status and the body as the page shows them."""
        operation.get_by_role("button", name="Try it out").click()
        for name, value in parameters.items():
            operation.locator(f'tr[data-param-name="{name}"] input').fill(value)
        if body is not None:
            operation.locator("textarea.body-param__text").fill(body)
        # The page takes in what is typed after a delay of 350 ms.
        self.page.evaluate("new Promise((done) => setTimeout(done, 400))")
        operation.get_by_role("button", name="Execute").click()
        reply = operation.locator(".live-responses-table tbody")
        return reply.locator(".response-col_status").inner_text().split()[0], reply.locator("pre").first.inner_text()

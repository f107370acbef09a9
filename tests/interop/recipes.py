"""The recipes, copied as their users would copy them."""

import re
import shutil

from backend import POLICIES
from runtimes.server import PASSWORD

RECIPES = POLICIES / "recipes"
SECRETS = dict.fromkeys(["XMART_SECRET", "ACTIAN_PASSWORD", "TABLES_PASSWORD", "ESP_PASSWORD"], PASSWORD)


def copy_recipe(name, folder, backend_url, wait="30s"):
    """Only its issuer, its audience, its hosts and its pauses change."""
    policy = (RECIPES / f"{name}.yaml").read_text().replace("every: 1s", "every: 10ms")
    policy = re.sub(r"(?m)^auth: .*", "auth: { issuer: local, audience: shop }", policy)
    policy = re.sub(r"(https|wss)://\w+\.example\.com", backend_url, policy.replace("wait: 30s", f"wait: {wait}"))
    (folder / f"{name}.yaml").write_text(policy)
    shutil.copytree(RECIPES / "wsdl", folder / "wsdl", dirs_exist_ok=True)

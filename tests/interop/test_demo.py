import httpx


def test_the_gateway_becomes_ready(serve, tmp_path):
    (tmp_path / "api.yaml").write_text("auth: none\nbackend: { url: 'http://127.0.0.1:1' }\n")
    assert httpx.get(f"{serve(tmp_path).admin_url}/readyz").status_code == 200

from playwright.sync_api import expect

from benchmarks.browser import settle


def test_an_upload_past_the_limit_is_refused_before_it_is_sent(page, demo_url, tmp_path):
    with (tmp_path / "visits.csv").open("wb") as sparse:
        sparse.truncate(2**30 + 1)
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(f"{demo_url}/data")
    settle(page)
    uploader = page.get_by_test_id("stFileUploader").filter(has_text="Several tables")
    uploader.locator("input").set_input_files(tmp_path / "visits.csv")
    expect(uploader).to_contain_text("File must be 1.0GB or smaller")
    assert not any("upload_file" in url for url in requests)

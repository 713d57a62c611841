"""Reading a report, in a browser and from its text."""

import json


def opened(browser, path, width=1366):
    """The page once its charts are drawn, having made no request and logged no error."""
    page, trouble = browser.new_page(viewport={"width": width, "height": 800}), []
    page.on("console", lambda message: message.type in ("error", "warning") and trouble.append(message.text))
    page.on("pageerror", lambda error: trouble.append(str(error)))
    page.on("request", lambda request: request.url != path.as_uri() and trouble.append(request.url))
    page.goto(path.as_uri())
    page.wait_for_selector("body[data-drawn]", timeout=120_000)
    assert trouble == []
    assert page.evaluate("window.hacked") is None
    return page


def charts_of(path):
    """Each chart's figure, by title."""
    cards = [card for card in path.read_text(encoding="utf-8").split("<h3>") if 'type="application/json">' in card]
    return {c.split("</h3>")[0]: json.loads(c.split('application/json">')[1].split("</script>")[0]) for c in cards}

def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


async def drop(page, **files):
    """Drops files on the Data view. Each is given as its name, without `.json`, and its text."""
    script = """files => {
        const dropped = new DataTransfer();
        for (const [name, text] of Object.entries(files)) dropped.items.add(new File([text], name + '.json'));
        return dropped;
    }"""
    await page.locator(".drop").dispatch_event("drop", {"dataTransfer": await page.evaluate_handle(script, files)})

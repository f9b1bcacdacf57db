import json

from playwright.async_api import expect

from tests.support.browser import button, drop
from tests.support.endpoints import ChatEndpoint, call, claim, completion, failure, submit
from tests.support.files import chatgpt
from tests.support.notes import Notes
from tests.support.quoth import contents, eventually

MARKUP = '<img src=x onerror="document.title=1"><script>alert(1)</script><b>bees</b>'


async def test_an_empty_instance_asks_for_its_key_and_opens_a_playground(visit, start):
    async with start(embedding_model="none", api_key="sesame") as quoth:
        page = await visit(quoth)
        for key, said in (("wrong", "needs an API key"), ("sesame", "was refused")):
            await expect(page.get_by_text(said)).to_be_visible()
            await page.keyboard.type(f"{key}\n")
        await expect(page.locator("pre")).to_contain_text("Authorization: Bearer $QUOTH_API_KEY")
        for count, text in enumerate(["I am allergic to peanuts.", "What am I allergic to?"], 1):
            await page.get_by_label("Message or question").fill(text)
            await page.keyboard.press("Enter")
            await expect(page.locator("article")).to_have_count(count)
        await expect(page.locator("a.item")).to_contain_text("“I am allergic to peanuts.”")
        await expect(page.get_by_text("No chat model is set")).to_be_visible()
        assert "sesame" not in page.url + await page.content()


async def test_with_a_model_the_playground_is_a_chat_that_keeps_a_failed_message(visit, start):
    with ChatEndpoint() as chat:
        async with start(embedding_model="none", **chat.settings) as quoth:
            chat.play(failure(400), completion(content="Hello, Ada."))
            page = await visit(quoth, user="ada")
            await page.get_by_label("Message or question").fill("Hi")
            await button(page, "Send").click()
            await expect(page.get_by_role("alert")).to_contain_text("The model did not give a usable answer.")
            await button(page, "Send").click()
            await expect(page.locator("article .text")).to_have_text(["Hi", "Hello, Ada."])
            await expect(page.get_by_label("Message or question")).to_have_value("")


async def test_on_a_phone_a_weak_quote_looks_weak_and_opens_below_itself(visit, start):
    async with start() as quoth:
        user = quoth.user()
        await user.say("I moved to Lisbon last spring.", "My sister is a vet.")
        await user.embedded()
        page = await visit(quoth, "recall", user="ada")
        await page.set_viewport_size({"width": 360, "height": 700})
        await page.get_by_label("Question").fill("What is my blood type?")
        await button(page, "Ask").click()
        await expect(page.get_by_text("Nothing that was said clearly bears on this.")).to_be_visible()
        await expect(page.locator("button.item.weak[aria-current] + .uncertain mark")).to_be_visible()
        await expect(page.locator("select option")).to_have_text(
            ["Automatic", "General", "Short answer", "Timeline", "About the user"]
        )


async def test_recall_streams_its_steps_and_marks_each_quote_in_its_conversation(visit, start):
    with ChatEndpoint() as chat:
        async with start(embedding_model="none", **chat.settings) as quoth:
            said = ["Where to?", "🙂🙂 I fly to Kyoto in April", "Now it is Osaka"]
            await quoth.user().say(
                *({"message_id": f"m{n}", "content": text, "ts": f"2026-01-0{n + 1}"} for n, text in enumerate(said))
            )
            view = submit(
                claim("Kyoto first", "m1", "fly to Kyoto"), claim("Then Osaka", "m2", "Osaka"), answer="Osaka"
            )
            chat.play(completion(call("neighbors", message_id="m1")), view)
            chat.open.clear()
            page = await visit(quoth, "recall", user="ada")
            await expect(page.get_by_label("Question")).to_be_focused()
            await page.keyboard.type("When do I fly to Kyoto?\n")
            await expect(page.locator(".steps li")).to_have_count(1)
            await expect(page.get_by_role("status")).to_be_visible()
            chat.open.set()
            await expect(page.locator("mark")).to_have_text("fly to Kyoto")
            await expect(page.locator("article")).to_have_count(3)
            await page.get_by_role("button", name="“Osaka”").press("Enter")
            await expect(page.locator("mark")).to_have_text("Osaka")
            await expect(page.locator(".facts")).to_contain_text("Model tokens220")
            await page.get_by_label("As of").fill("2026-01-02")
            await button(page, "Ask").click()
            await expect(page.get_by_text("were dropped")).to_be_visible()
            await expect(page.locator("article")).to_have_count(2)
            assert "as_of=2026-01-02" in page.url


async def test_markup_stays_text_in_every_view(visit, user):
    await user.say({"content": MARKUP, "name": MARKUP, "conversation_id": MARKUP, "meta": {MARKUP: MARKUP}})
    await user.send("PUT", "/working-memory", {"content": MARKUP})
    await Notes(user).write(MARKUP, tags=["<b>tag</b>"], note_id="n")
    page = await visit(user.quoth, "recall", user=user.id, q="bees")
    views = [
        "recall?q=bees",
        "history?",
        "search?q=bees",
        "context?",
        "memory?",
        "notes?note=n",
        "notes?tab=graph",
        "notes?tab=dream",
    ]
    for view in views:
        await page.goto(f"{page.url.partition('#')[0]}#/{view}&user={user.id}")
        await expect(page.locator("main")).to_contain_text(MARKUP)
        await expect(page.get_by_role("status")).to_have_count(0)
        assert await page.locator("main img, main script, main b, [role=alert]").count() == 0, view
    policy = (await user.quoth.http.get("/")).headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy


async def test_history_pages_and_its_chart_selects_a_range(visit, user):
    await user.say(
        *(
            {"content": f"day {n}", "ts": 1_767_225_600 + 86_400 * n, "conversation_id": f"c{n // 31}"}
            for n in range(61)
        )
    )
    page = await visit(user.quoth, "history", user=user.id)
    await expect(page.locator("article")).to_have_count(50)
    await button(page, "Show more").click()
    await expect(page.locator("article")).to_have_count(61)
    await expect(page.get_by_text("Searchable by meaning: 61 of 61")).to_be_visible()
    await expect(page.locator(".chart + .row")).to_contain_text("2 Mar 2026, 00:00 UTC")
    bars = page.locator(".chart button")
    await bars.nth(10).drag_to(bars.nth(14))
    await expect(page.locator("article .text")).to_have_text([f"day {n}" for n in range(14, 9, -1)])
    await page.go_back()
    await expect(page.locator("article")).to_have_count(61)
    await bars.nth(2).drag_to(page.locator("main"), target_position={"x": 1, "y": 1})
    await expect(page.locator("article .text")).to_have_text(["day 2", "day 1", "day 0"])
    await page.go_back()
    await expect(page.locator("article")).to_have_count(61)
    for key in ("Shift+ArrowRight", "Enter"):
        await page.locator(".chart [tabindex='0']").press(key)
    await expect(page.locator("article .text")).to_have_text(["day 1", "day 0"])


async def test_search_shows_three_columns_with_signals_and_errors_are_visible(visit, start, user):
    await user.say("I keep bees. It rains.", "我不吃辣")
    page = await visit(user.quoth, "search", user=user.id, q="keeping bees")
    await expect(page.locator("section", has_text="By keywords").locator("mark")).to_have_text(["keep", "bees"])
    await expect(page.locator(".signal", has_text="Words in common").first).to_be_visible()
    await expect(page.locator("section", has_text="By meaning").locator("article")).to_have_count(2)
    async with start(embedding_model="none") as quoth:
        page = await visit(quoth, "search", user="ada", q="bees")
        await expect(page.get_by_role("alert")).to_contain_text("No embedding model")
    await button(page, "Try again").click()
    await expect(page.get_by_role("alert")).to_have_text("The server cannot be reached.")


async def test_context_shows_its_sections_and_observations_link_to_their_sources(visit, start):
    async with start(embedding_model="none", observe_tokens=200) as quoth:
        user = quoth.user()
        await user.say(*({"content": f"I planted {n} rows of beans today.", "conversation_id": "c"} for n in range(30)))
        page = await visit(quoth, "context", user="ada")
        await expect(page.get_by_text(f"{(await user.context())['tokens']} of 8,000 tokens")).to_be_visible()
        assert (await user.get("/observations"))["items"] == []
        await button(page, "Start observing").click()
        await page.locator(".quote a").first.click()
        await expect(page.locator("[aria-current] mark")).to_contain_text("rows of beans today.")
        await page.go_back()
        await button(page, "Stop observing, and drop them").click()
        await expect(button(page, "Start observing")).to_be_visible()
        assert (await user.get("/observations"))["items"] == []
        await page.get_by_text("Left out of “Latest messages”: 20").click()
        await expect(page.locator(".item", has_text="I planted 19 rows").first).to_contain_text(
            "Past this section's limit"
        )


async def test_working_memory_is_edited_compared_and_reverted(visit, user):
    await user.send("PUT", "/working-memory", {"content": "Lives in Oslo"})
    page = await visit(user.quoth, "memory", user=user.id)
    await page.get_by_label("Content").fill("Lives in 北京")
    await button(page, "Save").click()
    await expect(page.get_by_role("heading", name="Version 2")).to_be_visible()
    await page.get_by_label("Version 1").check()
    await expect(page.locator("pre del, pre ins")).to_have_text(["Oslo", "北京"])
    await button(page, "Revert to this").click()
    await expect(page.get_by_label("Content")).to_have_value("Lives in Oslo")


async def test_notes_are_written_resolved_drawn_and_dreamt(visit, user):
    notes = Notes(user)
    first = await notes.write("The deadline is next Friday")
    for text in ("Takes night trains", "Packs light", "Avoids tours"):
        await notes.write(text, tags=["travel"])
    page = await visit(user.quoth, "notes", user=user.id)
    await page.get_by_label("Content").fill("The deadline is next Monday")
    await button(page, "Store").click()
    await page.locator(".item", has_text="suggested").get_by_role("button").click()
    await expect(page.get_by_text("These conflict")).to_have_count(0)
    assert await notes.statuses(first) == ["rejected"]
    await page.get_by_role("link", name="Graph").click()
    await expect(page.locator(".graph circle")).to_have_count(4)
    await expect(page.locator(".graph line")).to_have_count(3)
    await page.get_by_role("link", name="Tidy up").click()
    await button(page, "Accept as a note").click()
    await expect(page.get_by_text("Notes: 6")).to_be_visible()


async def test_data_is_dropped_in_exported_and_erased_after_confirmation(visit, user):
    page = await visit(user.quoth, "data", user=user.id)
    await drop(page, bad="not a chat", good=json.dumps([chatgpt()]))
    await expect(page.get_by_role("alert")).to_contain_text("No messages were recognised.")
    await expect(page.locator("table")).to_contain_text("ryokan")
    assert contents(await user.get("/messages")) == []
    await button(page, f"Import into {user.id}").click()
    await expect(page.locator(".good")).to_have_text("Imported.")
    async with page.expect_download() as download:
        await button(page, "Download").click()
    assert "ryokan" in (await (await download.value).path()).read_text()
    await page.get_by_role("button", name="Erase user").click()
    await page.keyboard.type("someone\n")
    await expect(page.get_by_role("dialog")).to_contain_text("not this user")
    assert contents(await user.get("/messages"))
    await page.get_by_label("to confirm").fill(user.id)
    await page.keyboard.press("Enter")

    async def erased():
        return not contents(await user.get("/messages"))

    await eventually(erased)


async def test_it_speaks_chinese_and_fits_a_narrow_screen(visit, user):
    await user.say({"content": "我不吃辣" + "x" * 400, "conversation_id": "y" * 200})
    page = await visit(user.quoth, "history", locale="zh-CN", user=user.id)
    await page.set_viewport_size({"width": 360, "height": 700})
    await expect(page.locator("article")).to_contain_text("我不吃辣")
    await expect(page.get_by_role("heading", level=1)).to_have_text("历史")
    assert await page.evaluate("() => document.documentElement.scrollWidth") == 360

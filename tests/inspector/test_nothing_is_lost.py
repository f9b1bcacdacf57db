"""What is typed is kept, and what is stored lands where the page said that it would."""

import asyncio
import json

from playwright.async_api import expect

from tests.support.browser import button, drop
from tests.support.notes import Notes
from tests.support.quoth import contents


def chat(text):
    return json.dumps([{"role": "user", "content": text, "ts": "2026-03-01 23:30"}])


def tab(page, name):
    return page.locator("header").get_by_role("link", name=name, exact=True)


async def test_an_import_keeps_its_user_and_its_report_and_can_be_undone(visit, user):
    page = await visit(user.quoth, "data", user=user.id)
    await drop(page, one=chat("First"), two=chat("Second"))
    await expect(page.locator("table")).to_have_count(2)
    released = asyncio.Event()

    async def hold(route):
        await released.wait()
        await route.continue_()

    await page.route("**/import?*", hold)
    await button(page, "Import all that are previewed").click()
    await page.get_by_label("User", exact=True).fill(f"{user.id}-other")
    await tab(page, "History").click()
    await expect(page.get_by_text(f"Nothing is stored for “{user.id}-other”")).to_be_visible()
    released.set()
    await expect(page.locator("#jobs p", has_text="Imported.")).to_have_count(2)
    assert sorted(contents(await user.get("/messages"))) == ["First", "Second"]
    assert contents(await user.quoth.user(f"{user.id}-other").get("/messages")) == []
    await page.locator("#jobs a").first.click()
    await button(page, "Undo this import…").first.click()
    await button(page, "Erase").click()
    await expect(page.locator("#outcome")).to_contain_text(f"Messages erased for {user.id}: 1.")
    assert contents(await user.get("/messages")) == ["Second"]


async def test_a_file_goes_to_the_user_being_typed_in_the_zone_previewed(visit, user):
    page = await visit(user.quoth, "data", user="someone-else")
    await page.get_by_label("User", exact=True).fill(user.id)
    await drop(page, one=chat("Late"))
    await expect(page.locator("table")).to_contain_text("23:30 UTC")
    await page.get_by_label("Time zone of the file").fill("Asia/Shanghai")
    await page.keyboard.press("Tab")
    await expect(page.locator("table")).to_contain_text("15:30 UTC")
    await button(page, f"Import into {user.id}").click()
    await expect(page.locator(".good")).to_have_text("Imported.")
    assert (await user.get("/messages"))["items"][0]["ts"] == "2026-03-01T15:30:00Z"


async def test_a_conversation_typed_without_enter_is_the_one_saved_to(visit, user):
    await user.send("PUT", "/working-memory", {"content": "The user's own"})
    page = await visit(user.quoth, "memory", user=user.id)
    await page.get_by_label("Conversation").fill("trip")
    await page.get_by_role("heading", level=1).click()
    await expect(page.get_by_text("There is none yet")).to_be_visible()
    await page.get_by_text("Template and schema").click()
    await page.get_by_label("Markdown template").fill("- City:")
    await button(page, "Save").click()
    await expect(page.get_by_label("Content")).to_have_value("- City:")
    assert (await user.get("/working-memory"))["content"] == "The user's own"


async def test_a_long_number_survives_an_edit(visit, user):
    await user.send("PUT", "/working-memory", {"content": {"order": 1234567890123456789, "city": "Oslo"}})
    page = await visit(user.quoth, "memory", user=user.id)
    box = page.get_by_label("Content")
    shown = await box.input_value()
    for inexact in ("1e400", "1234567890123456.789"):
        await box.fill(shown.replace('"Oslo"', inexact))
        await button(page, "Save").click()
        await expect(page.get_by_role("alert")).to_contain_text(f"The number {inexact} would be rounded.")
    await box.fill(shown.replace("Oslo", "Bergen"))
    await button(page, "Save").click()
    await expect(page.get_by_role("heading", name="Version 2")).to_be_visible()
    assert (await user.get("/working-memory"))["content"] == {"order": 1234567890123456789, "city": "Bergen"}


async def test_a_draft_outlives_a_conflict_and_a_reload_and_can_then_be_saved(visit, user):
    await user.send("PUT", "/working-memory", {"content": "Lives in Oslo"})
    page = await visit(user.quoth, "memory", user=user.id)
    await page.get_by_label("Content").fill("My edit")
    await user.send("PUT", "/working-memory", {"content": "Lives in Rome"})
    await button(page, "Save").click()
    await expect(page.get_by_role("alert").locator("ins")).to_have_text("Rome")
    await page.reload()
    await expect(page.get_by_label("Content")).to_have_value("My edit")
    await button(page, "Save").click()
    await expect(page.get_by_role("heading", name="Version 3")).to_be_visible()
    await expect(page.locator("main .warn")).to_have_count(0)
    assert (await user.get("/working-memory"))["content"] == "My edit"


async def test_a_notes_draft_outlives_reinforce_and_search_and_the_diff_shows_tags(visit, user):
    await Notes(user).write("Likes tea", note_id="n")
    page = await visit(user.quoth, "notes", user=user.id, note="n")
    await page.get_by_label("Tags, with commas").fill("drinks")
    await button(page, "Reinforce").click()
    await expect(page.get_by_label("Version 2")).to_be_visible()
    await page.get_by_label("Query").fill("tea")
    await button(page, "Search").click()
    await expect(page.get_by_label("Tags, with commas")).to_have_value("drinks")
    await button(page, "Save").click()
    await expect(page.get_by_label("Version 3")).to_be_visible()
    await page.get_by_label("Version 1").check()
    await expect(page.locator("pre ins")).to_have_text("drinks")


async def test_a_note_whose_answer_was_lost_is_stored_once(visit, user):
    async def lose_answer(route):
        await route.fetch()
        await route.abort()

    page = await visit(user.quoth, "notes", user=user.id)
    await page.get_by_label("Content").fill("Likes tea")
    await page.route("**/notes", lose_answer, times=1)
    await button(page, "Store").click()
    await expect(page.get_by_role("alert")).to_have_text("The server cannot be reached.")
    await button(page, "Store").click()
    await expect(page.get_by_label("Version 1")).to_be_visible()
    assert contents(await user.get("/notes")) == ["Likes tea"]


async def test_keeping_a_note_rejects_none_that_came_after_the_page_was_drawn(visit, user):
    notes = Notes(user)
    await notes.write("The deadline is next Friday", note_id="friday")
    await notes.write("The deadline is next Monday")
    page = await visit(user.quoth, "notes", user=user.id, note="friday")
    await expect(button(page, "Keep this")).to_have_count(2)
    unseen = await notes.write("The deadline is next Tuesday")
    await button(page, "Keep this").first.click()
    await expect(page.get_by_role("alert")).to_contain_text("Something changed meanwhile")
    assert await notes.statuses(unseen) == ["conflict"]


async def test_a_profile_line_is_retracted_and_erased_and_then_its_conversation(visit, user):
    said = ["I am allergic to peanuts.", "Thanks!"]
    await user.say(*({"content": text, "conversation_id": "c", "meta": {"title": "Snacks"}} for text in said))
    await user.embedded()
    page = await visit(user.quoth, "profile", user=user.id)
    await button(page, "Retract").click()
    await expect(page.get_by_text("Nothing lasting has been said yet")).to_be_visible()
    await button(page, "Undo").click()
    await button(page, "Erase…").click()
    await expect(page.get_by_role("dialog")).to_contain_text(said[0])
    await button(page, "Erase").click()
    await expect(page.locator("#outcome")).to_contain_text(": 1.")
    await tab(page, "History").click()
    await page.get_by_role("link", name="Snacks").click()
    await button(page, "Erase this conversation…").click()
    await expect(page.get_by_role("dialog")).to_contain_text("Its messages (1)")
    await button(page, "Erase").click()
    await expect(page.get_by_text("No conversations.")).to_be_visible()
    assert contents(await user.get("/messages")) == []


async def test_one_files_columns_are_not_applied_to_another(visit, user):
    page = await visit(user.quoth, "data", user=user.id)
    await drop(page, odd="blurb,who\nFrom a table,user\n", plain=chat("From JSON"))
    await expect(page.get_by_role("alert")).to_contain_text("No messages were recognised.")
    for label, column in (("Column with the text", "blurb"), ("Column with the speaker", "who")):
        await page.get_by_label(label).first.fill(column)
        await page.keyboard.press("Tab")
    await button(page, "Import all that are previewed").click()
    await expect(page.locator(".good")).to_have_text(["Imported.", "Imported."])
    assert sorted(contents(await user.get("/messages"))) == ["From JSON", "From a table"]

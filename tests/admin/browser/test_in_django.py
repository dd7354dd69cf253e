"""The page under gunicorn, behind Django's sign-in."""

import sys

import pytest
from playwright.async_api import expect

from tests.admin.browser.helpers import press
from tests.django_app.project import Project, under_gunicorn

PEOPLE = """
from django.contrib.auth.models import Permission, User
from django.core.management import call_command
from fluentsched.django import scheduler

call_command("migrate")
for name, is_staff, permissions in [
    ("operator", True, ["change_timer"]),
    ("viewer", True, ["view_timer"]),
    ("clerk", True, []),
    ("customer", False, ["view_timer", "change_timer"]),
]:
    user = User.objects.create_user(name, password=name, is_staff=is_staff)
    user.user_permissions.set(Permission.objects.filter(codename__in=permissions))
scheduler.sync.after("3days").with_key("order/1").call("remind", 1)
"""
SETTINGS = """
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
SQLITE["ATOMIC_REQUESTS"] = True
"""
# Django's admin signs in no one but staff.
SIGN_IN_FOR_ALL = """
from django.contrib.auth.views import LoginView
urlpatterns += [path("enter/", LoginView.as_view(template_name="admin/login.html"))]
"""


@pytest.fixture
def site(tmp_path):
    project = Project(tmp_path / "shop")
    project.append("config/settings.py", SETTINGS)
    project.append("config/urls.py", SIGN_IN_FOR_ALL)
    project.manage("shell", "-c", PEOPLE)
    command = sys.executable, "-m", "gunicorn", "--threads=4", "config.wsgi"
    options = {"cwd": project.folder, "env": project.environment, "log": tmp_path / "log"}
    with under_gunicorn(*command, **options) as address:
        yield address


@pytest.mark.slow
async def test_only_permitted_staff_get_in_and_a_change_needs_its_token(page, site):
    timer = f"{site}/timers/timer?key=order/1"
    pause = page.get_by_role("button", name="Pause…")

    async def sign_in(name, at):
        await page.context.clear_cookies()
        await page.goto(at)
        await page.fill("[name=username]", name)
        await page.fill("[name=password]", name)
        async with page.expect_navigation() as arrival:
            await page.click("[type=submit]")
        return (await arrival.value).status

    assert await sign_in("customer", f"{site}/enter/?next=/timers/") == 403
    assert await sign_in("clerk", timer) == 403
    assert await sign_in("viewer", timer) == 200
    await expect(page.locator("footer")).to_contain_text("Read-only")
    await expect(pause).to_have_count(0)

    assert await sign_in("operator", timer) == 200
    tokenless = "fetch('pause?key=order/1', {method: 'POST'}).then((answer) => answer.text())"
    assert "CSRF verification failed" in await page.evaluate(tokenless)
    await page.reload()
    await pause.click()
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("button", name="Resume")).to_be_visible()


@pytest.mark.slow
async def test_the_admin_and_the_page_link_and_a_lapsed_sign_in_loses_nothing(browser, site):
    async def sign_in(tab):
        await tab.fill("[name=username]", "operator")
        await tab.fill("[name=password]", "operator")
        async with tab.expect_navigation():
            await tab.click("[type=submit]")

    context = await browser.new_context()
    page = await context.new_page()
    await page.goto(f"{site}/admin/")
    await sign_in(page)
    await page.locator(".model-timer").get_by_role("link", name="Timers").click()
    await expect(page.get_by_role("link", name="Django admin")).to_have_attribute("href", "/admin/")

    await page.goto(f"{site}/timers/context?key=order/1")
    await press(page, "Edit…")
    await page.get_by_label("JSON").fill("4217")
    await context.clear_cookies(name="sessionid")
    await press(page, "Save")
    async with context.expect_page() as opened:
        await page.get_by_role("dialog").get_by_role("link", name="Sign in").press("Enter")
    await sign_in(await opened.value)
    await press(page, "Save")
    await expect(page.locator("pre.whole")).to_have_text("4217")

"""An entry in Django's admin that leads to the page, if the project's URLs include it."""

from django.contrib import admin
from django.http import HttpRequest
from django.urls import NoReverseMatch, URLPattern, path, reverse
from django.views.generic import RedirectView

from fluentsched.django.models import Timer

_PAGE = "fluentsched:page"


@admin.register(Timer)
class TimerAdmin(admin.ModelAdmin):
    """The model has no rows, so its list is the page, and it has no other view."""

    def get_urls(self) -> list[URLPattern]:
        to_page = self.admin_site.admin_view(RedirectView.as_view(pattern_name=_PAGE))
        return [path("", to_page, name="fluentsched_timer_changelist")]

    def has_module_permission(self, request: HttpRequest) -> bool:
        try:
            reverse(_PAGE)
        except NoReverseMatch:
            return False
        return bool(super().has_module_permission(request))

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

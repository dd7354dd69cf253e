"""The admin page: `path("timers/", include("fluentsched.django.urls"))`."""

from django.urls import path

from fluentsched.django.views import page

app_name = "fluentsched"
urlpatterns = [path("", page, name="page"), path("<path:place>", page, name="page")]

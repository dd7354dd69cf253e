from django.contrib import admin
from django.urls import include, path
from shop import views

urlpatterns = [
    path("admin/", admin.site.urls),
    path("timers/", include("fluentsched.django.urls")),
    path("orders/", views.place_order),
]

"""The handlers. Every installed app's `timers.py` is imported when Django starts."""

from django.db.models import F

from fluentsched.django import scheduler
from shop.models import Order


@scheduler.handler
def confirm(context):
    Order.objects.filter(pk=context).update(is_confirmed=True)


@scheduler.handler
def remind(context):
    Order.objects.filter(pk=context).update(reminders=F("reminders") + 1)

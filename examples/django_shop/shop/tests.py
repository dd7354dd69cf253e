"""Run these with `python manage.py test`, or with `pytest` and pytest-django."""

from django.test import TestCase

from fluentsched.django import scheduler
from fluentsched.testing import override
from shop.models import Order


class OrderTests(TestCase):
    def setUp(self):
        self.clock = self.enterContext(override(scheduler, now="2027-01-01"))

    def test_an_order_is_confirmed_at_once_and_remembered_after_three_days(self):
        self.client.post("/orders/", {"item": "kettle"})

        self.clock.advance("2days")
        self.assertEqual(Order.objects.values_list("is_confirmed", "reminders").get(), (True, 0))

        self.clock.advance("1day")
        self.assertEqual(Order.objects.get().reminders, 1)

    def test_a_declined_card_leaves_no_timer(self):
        with self.assertLogs("django.request"):
            self.client.post("/orders/", {"item": "piano", "card": "declined"})

        self.clock.advance("1week")
        self.assertEqual(Order.objects.count(), 0)
        self.assertEqual(scheduler.sync.history(), [])

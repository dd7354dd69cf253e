from django.db import models


class Order(models.Model):
    item = models.TextField()
    is_confirmed = models.BooleanField(default=False)
    reminders = models.IntegerField(default=0)

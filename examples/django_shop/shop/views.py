from django.core.exceptions import BadRequest
from django.db import transaction
from django.http import JsonResponse
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST

from fluentsched.django import scheduler
from shop.models import Order
from shop.timers import confirm, remind


@csrf_exempt  # It uses no cookie.
@require_POST
@transaction.atomic
def place_order(request):
    order = Order.objects.create(item=request.POST["item"])
    scheduler.sync.now().call(confirm, order.pk)
    scheduler.sync.after("3days").with_key(f"order/{order.pk}").call(remind, order.pk)
    if request.POST.get("card") == "declined":
        raise BadRequest("the card was declined")  # The order and both timers are rolled back.
    return JsonResponse({"order": order.pk}, status=201)

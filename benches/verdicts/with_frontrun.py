"""Has frontrun explore two adds to the tests' Django app. Prints its verdict and its seconds, as JSON."""

import json
import sys
import time
import uuid

from django_app import WAYS, Item
from frontrun.contrib.django import django_dpor

add = WAYS[sys.argv[1]]


def new_item() -> str:
    return str(Item.objects.create(id=uuid.uuid4().hex).id)


def has_both(key: str) -> bool:
    return bool(Item.objects.get(id=key).n == 5)


started = time.monotonic()
result = django_dpor(setup=new_item, threads=[lambda key: add(key, 1), lambda key: add(key, 4)], invariant=has_both)
print(json.dumps([result.property_holds, time.monotonic() - started]))

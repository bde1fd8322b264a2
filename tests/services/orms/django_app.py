"""A counter behind Django's ORM on PostgreSQL, with a pool and a background job.

Racy: save, spaced, subquery, long-save, late-in-a-loop. Safe: f, for-update, mutex, deadlock, long-f.
PLAIN=1 leaves out the pool, the job and the comments.
"""
import inspect
import os
import threading
import time

import django
import waitress
from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.db import OperationalError, connection, models, transaction
from django.http import JsonResponse
from django.urls import path
from psycopg import sql

DATABASE = {part: os.environ[f"LOSTWRITE_DB_{part}"] for part in ("NAME", "USER", "PASSWORD", "HOST", "PORT")}
PLAIN = "PLAIN" in os.environ
CONNECTIONS = {"CONN_MAX_AGE": None} if PLAIN else {"OPTIONS": {"pool": True, "server_side_binding": True}}
settings.configure(
    ROOT_URLCONF=__name__,
    ALLOWED_HOSTS=["127.0.0.1"],
    SECRET_KEY="only-for-a-throw-away-server",
    DATABASES={"default": {"ENGINE": "django.db.backends.postgresql", **CONNECTIONS, **DATABASE}},
)
django.setup()


class Item(models.Model):
    id = models.CharField(primary_key=True, max_length=100)
    n = models.IntegerField(default=0)
    token = models.CharField(max_length=100, default="known-only-to-the-service")

    class Meta:
        app_label = "shop"


def with_source(execute, text, *rest):
    """Says in a comment where a statement came from, as sqlcommenter does."""
    if PLAIN:
        return execute(text, *rest)
    frame = inspect.currentframe().f_back
    while frame.f_code.co_filename != __file__:
        frame = frame.f_back
    return execute(f"{text} /*file='django_app.py:{frame.f_lineno}'*/", *rest)


def save(id, by, items=Item.objects):
    item = items.get(id=id)
    item.n += by
    item.save()


def f(id, by):
    Item.objects.filter(id=id).update(n=models.F("n") + by)


def spaced(id, by):
    """An earlier lock spaces requests so far apart that they hardly ever collide by chance."""
    with transaction.atomic():
        Item.objects.select_for_update().get(id="shared")
        time.sleep(0.01)
    save(id, by)


def subquery(id, by):
    item = Item.objects.filter(id=id)
    item.update(n=models.Subquery(item.values("n")) + by)


@transaction.atomic
def for_update(id, by):
    save(id, by, Item.objects.select_for_update())


def after_a_loop(update):
    def view(id, by):
        for number in range(60):
            Item.objects.filter(id=id).update(token=str(number))
        update(id, by)
    return view


OTHERS = [f"other {number}" for number in range(50)]


def late_in_a_loop(id, by):
    """Adds of 1 save many items alike, and only one late turn meets another add."""
    if by != 1:
        # Two statements at once get no held commit, which would show the race in any turn.
        update = sql.SQL("UPDATE shop_item SET n = n + {} WHERE id = {}; SELECT 1").format(by, id)
        return connection.cursor().execute(update.as_string())
    for key in [*OTHERS[:40], id, *OTHERS[40:]]:
        save(key, by if key == id else 0)


lock = threading.Lock()


def mutex(id, by):
    with lock:
        save(id, by)


def deadlock(id, by):
    """Adds of 1 take the two locks in the other order. The server picks a victim, which tries again."""
    while True:
        try:
            with transaction.atomic():
                connection.cursor().execute("SET LOCAL deadlock_timeout = '20ms'")
                for key in [id, "shared"] if by == 1 else ["shared", id]:
                    Item.objects.select_for_update().get(id=key)
                return save(id, by)
        except OperationalError:
            continue


WAYS = {
    "save": save, "f": f, "spaced": spaced, "subquery": subquery,
    "for-update": for_update, "mutex": mutex, "deadlock": deadlock,
    "long-save": after_a_loop(save), "long-f": after_a_loop(f), "late-in-a-loop": late_in_a_loop,
}


def item(request, id):
    found = Item.objects.create(id=id) if request.method == "POST" else Item.objects.get(id=id)
    return JsonResponse({"n": found.n})


def add(request, id, how):
    with connection.execute_wrapper(with_source):
        WAYS[how](id, int(request.GET["by"]))
    return JsonResponse({})


def poll():
    while not PLAIN:
        time.sleep(0.02)
        Item.objects.filter(n=-1).update(n=0)


urlpatterns = [path("items/<id>", item), path("items/<id>/<how>", add), path("health", lambda _: JsonResponse({}))]

if __name__ == "__main__":
    with connection.schema_editor() as editor:
        editor.create_model(Item)
    Item.objects.bulk_create(Item(id=id) for id in ["shared", *OTHERS])
    connection.close()
    threading.Thread(target=poll, daemon=True).start()
    waitress.serve(get_wsgi_application(), host="127.0.0.1", port=int(os.environ["PORT"]))

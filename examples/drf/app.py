"""A stock ModelViewSet, in one file. With LOCK=1, a PATCH locks its row."""

import os
from typing import Any

import dj_database_url
from django.conf import settings
from django.core.wsgi import get_wsgi_application

LOCK = os.environ.get("LOCK") == "1"
database = dj_database_url.parse(os.environ["LOSTWRITE_DB_URL"], conn_max_age=600)
settings.configure(
    ALLOWED_HOSTS=["127.0.0.1"],
    DATABASES={"default": {**database, "ATOMIC_REQUESTS": LOCK}},
    INSTALLED_APPS=["rest_framework"],
    REST_FRAMEWORK={"DEFAULT_AUTHENTICATION_CLASSES": [], "UNAUTHENTICATED_USER": None},
    ROOT_URLCONF=__name__,
    SECRET_KEY="-",
)
application = get_wsgi_application()

# Models and views can be imported only once Django is set up.
from django.db import connection, models
from rest_framework import routers, serializers, viewsets


class Item(models.Model):
    colour = models.CharField(max_length=99, null=True)
    size = models.CharField(max_length=99, null=True)

    class Meta:
        app_label = "app"


class ItemSerializer(serializers.ModelSerializer):
    class Meta:
        model = Item
        fields = "__all__"


class Items(viewsets.ModelViewSet):
    serializer_class = ItemSerializer

    def get_queryset(self) -> Any:
        is_locked = LOCK and self.request.method == "PATCH"
        return Item.objects.select_for_update() if is_locked else Item.objects.all()


router = routers.DefaultRouter()
router.register("items", Items, basename="item")
urlpatterns = router.urls

if __name__ == "__main__":
    with connection.schema_editor() as editor:
        editor.create_model(Item)

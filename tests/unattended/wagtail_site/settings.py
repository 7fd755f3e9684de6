"""A Wagtail site with every application that has migrations. libpq's variables name the database."""

import os

SECRET_KEY = "unused"
USE_TZ = True
STATIC_URL = "/static/"
WAGTAIL_SITE_NAME = "shop"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
DATABASES = {"default": {"ENGINE": "django.db.backends.postgresql", "NAME": os.environ["PGDATABASE"]}}

_DJANGO = ("auth", "contenttypes", "postgres", "sessions")
_WAGTAIL = ("admin", "documents", "embeds", "images", "search", "users")
_CONTRIB = ("forms", "redirects", "search_promotions", "simple_translation")
INSTALLED_APPS = [
    *(f"django.contrib.{name}" for name in _DJANGO),
    *(f"wagtail.{name}" for name in _WAGTAIL),
    *(f"wagtail.contrib.{name}" for name in _CONTRIB),
    "wagtail",
    "taggit",
]

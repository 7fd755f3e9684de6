"""Runs all migrations, then edits some content. Prints how many migrations there were."""

import django
from django.core.management import call_command

django.setup()
call_command("migrate", verbosity=0, skip_checks=True)

from django.contrib.auth.models import User  # noqa: E402
from django.db.migrations.recorder import MigrationRecorder  # noqa: E402
from wagtail.models import Page  # noqa: E402

editor = User.objects.create(username="größe", is_superuser=True)
home = Page.objects.get(depth=2)
for number in range(3):
    page = home.add_child(instance=Page(title=f"Page {number}", owner=editor))
    page.save_revision(user=editor).publish()
page.delete()
print(MigrationRecorder.Migration.objects.count())

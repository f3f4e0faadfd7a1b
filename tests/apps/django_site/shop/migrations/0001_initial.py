from django.conf import settings
from django.db import migrations, models
from pgvector.django import VectorExtension

from dvcsh_pg.django import CodeField, CreateSearchIndex
from shop.models import vector_field


def key():
    return "id", models.BigAutoField(primary_key=True, auto_created=True, serialize=False, verbose_name="ID")


class Migration(migrations.Migration):
    operations = (
        *([VectorExtension()] if settings.PGVECTOR else []),
        migrations.CreateModel("Shop", [key(), ("name", models.TextField())]),
        migrations.CreateModel(
            "Product",
            [
                key(),
                ("shop", models.ForeignKey("shop.Shop", models.CASCADE, related_name="products")),
                ("price", models.IntegerField(db_column="cost")),
                ("kind", models.CharField(max_length=20, null=True)),
                ("embedding", vector_field(null=True, db_column="vec")),
            ],
            options={"ordering": ("-price",)},
        ),
        CreateSearchIndex(
            "Product", "products %s", vector="embedding", scope="shop", include=["price"], model="lsh", n_bits=32
        ),
        migrations.CreateModel(
            "Book",
            [
                (
                    "product_ptr",
                    models.OneToOneField("shop.Product", models.CASCADE, primary_key=True, parent_link=True),
                ),
                ("pages", models.IntegerField()),
            ],
            bases=("shop.product",),
        ),
        migrations.CreateModel(
            "Review",
            [
                key(),
                ("product", models.ForeignKey("shop.Product", models.CASCADE, related_name="reviews")),
                ("stars", models.IntegerField()),
            ],
        ),
        migrations.CreateModel(
            "File",
            [
                key(),
                ("owner", models.UUIDField()),
                ("path", models.TextField()),
                ("phash", CodeField(n_bits=12, null=True, blank=True)),
            ],
            options={"unique_together": {("path", "owner")}},
        ),
        CreateSearchIndex("File", "files", code="phash", key=["path", "owner"]),
    )

from django.conf import settings
from django.contrib.postgres.fields import ArrayField
from django.db import models
from pgvector.django import VectorField

from dvcsh_pg.django import CodeField, SearchQuerySet


def vector_field(**options):
    return VectorField(dimensions=8, **options) if settings.PGVECTOR else ArrayField(models.FloatField(), **options)


class Shop(models.Model):
    name = models.TextField()


class Product(models.Model):
    shop = models.ForeignKey(Shop, models.CASCADE, related_name="products")
    price = models.IntegerField(db_column="cost")
    kind = models.CharField(max_length=20, null=True)
    embedding = vector_field(null=True, db_column="vec")

    objects = SearchQuerySet.as_manager()

    class Meta:
        ordering = ("-price",)


class Book(Product):
    pages = models.IntegerField()


class Review(models.Model):
    product = models.ForeignKey(Product, models.CASCADE, related_name="reviews")
    stars = models.IntegerField()


class File(models.Model):
    owner = models.UUIDField()
    path = models.TextField()
    phash = CodeField(n_bits=12, null=True, blank=True)

    objects = SearchQuerySet.as_manager()

    class Meta:
        unique_together = (("path", "owner"),)

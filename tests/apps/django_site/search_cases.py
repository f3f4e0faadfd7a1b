import pickle
import uuid
from io import StringIO
from unittest.mock import patch

import numpy as np
from django.core.exceptions import ValidationError
from django.core.management import CommandError, call_command
from django.db import DataError, OperationalError, connection, transaction
from django.db.models import Avg, Count, Exists, F, Max, OuterRef, Q, Value, Window
from django.db.models.functions import RowNumber
from django.db.models.lookups import Exact
from django.forms import modelform_factory
from django.test import TestCase, TransactionTestCase, tag
from shop.models import Book, File, Product, Review, Shop

import dvcsh_pg as dv
from dvcsh_pg.db.search import sifting
from dvcsh_pg.django import HammingDistance, connect

X = np.random.default_rng(0).normal(size=(260, 8)).astype(np.float32)
QUERY = X[7] + 0.1
DISTANCES = 1 - X @ QUERY / np.linalg.norm(X, axis=1) / np.linalg.norm(QUERY)
INDEX = "products %s"
# The index can test these by itself.
OWN_FILTERS = [
    Q(shop=2),
    Q(shop__in=[1, 3], price__lt=40),
    Q(price__range=(10, 12)) | Q(kind="b'%s"),
    ~Q(price__gte=5) & Q(kind__isnull=True),
    Q(price=-1),
]
OTHER_FILTERS = [
    Q(shop__name="shop 3"),
    Q(shop=2, reviews__stars=4),
    ~Q(kind="a"),
    ~Q(Exact(F("kind"), "a")),
    ~Q(reviews__stars__gt=1),
    Q(price__gt=F("shop") * 30),
    Q(kind__in=["a", None]),
    Q(kind__startswith="b", price=4),
    Q(kind__endswith="'%s"),
    Q(shop__name__in=["shop 1", "$1 %(a)s \\' --"]),
    Q(shop__name__in=[]),
    Q(shop__name="nowhere"),
    Q(shop__name__gt="shop 1", shop__name__lt="shop 4", shop__in=[1, 2]),
    Q(shop__name__in=["shop 1", F("kind")]),
    Q(shop__name="shop 1") | Q(price=3),
    ~Q(shop__name="shop 1"),
    Q(Exists(Review.objects.filter(product=OuterRef("pk")))),
]


def fill():
    Shop.objects.bulk_create(Shop(n, f"shop {n}") for n in range(1, 5))
    kinds = ["a", "b'%s", None]
    Product.objects.bulk_create(Product(n, n % 4 + 1, n % 100, kinds[n % 3], x.tolist()) for n, x in enumerate(X))
    Review.objects.bulk_create(Review(product_id=n, stars=n % 5) for n in range(0, len(X), 3))


def keys(products):
    return [product.pk for product in products]


def oracle(products, k=10):
    return sorted(set(keys(products)), key=DISTANCES.__getitem__)[:k]


def search(products=Product.objects, k=10, **options):
    return products.search(INDEX, QUERY, k, **options)


def ranking_directly(few, a_candidate=1):
    return patch.multiple(sifting, _FEW_MATCHES=few, _MATCHES_A_CANDIDATE=a_candidate)


def maintain(*arguments):
    call_command("maintain", *arguments, stdout=(printed := StringIO()), stderr=printed)
    return printed.getvalue()


class InATransaction(TestCase):
    """The index of a fresh test database is untrained, so its answers are exact."""

    @classmethod
    def setUpTestData(cls):
        fill()

    def test_instances_come_in_order_with_their_distance(self):
        for k in (0, 10, 250):
            found = search(k=k)
            assert keys(found) == oracle(Product.objects.all(), k)
            assert np.allclose([product.distance for product in found], DISTANCES[keys(found)], atol=1e-5)
        assert keys(Product.objects.neighbors(INDEX, found[0], 3)) == keys(Product.objects.neighbors(INDEX, 7, 4))[:3]
        assert search(annotation="apart").first().apart == found[0].distance
        assert keys(search(after=(found[9].pk, found[9].distance))) == keys(found[10:20])
        assert keys(search(after=found[9])) == keys(found[10:20])
        with self.assertRaisesMessage(dv.InputError, "The name of an index must be text"):
            Product.objects.search([1.0, 2.0], 5)

    @tag("any_vector")
    def test_filters_apply_before_the_limit_wherever_they_are_written(self):
        for few in (1000, 3):
            for condition in OWN_FILTERS + OTHER_FILTERS:
                with self.subTest(condition, few=few), ranking_directly(few):
                    matching = Product.objects.filter(condition)
                    assert keys(search(matching, 4)) == keys(search(k=4).filter(condition)) == oracle(matching, 4)

    def test_simple_filters_and_related_rows_take_no_further_query(self):
        for condition in OWN_FILTERS[:-1]:
            before, after = search(Product.objects.select_related("shop")), search().select_related("shop")
            for found in (before.filter(condition), after.filter(condition)):
                with self.assertNumQueries(1):
                    assert all(product.shop.name == f"shop {product.shop_id}" for product in found)
        shop = Shop.objects.get(pk=2)
        assert keys(search(shop.products)) == oracle(shop.products.all())
        assert keys(search().prefetch_related("reviews").defer("embedding")) == keys(search())

    @tag("any_vector")
    def test_a_lookup_across_a_foreign_key_becomes_the_filter_of_the_index_if_few_rows_meet_it(self):
        Shop.objects.bulk_create(Shop(n, f"a shop {n}") for n in range(5, 200))
        for end, is_sifted in (("shop 2", False), ("2", False), ("", True)):
            matching = Product.objects.filter(shop__name__endswith=end)
            with patch.object(sifting, "best_rows", wraps=sifting.best_rows) as sift:
                assert keys(search(matching)) == oracle(matching) and sift.called == is_sifted

    @tag("any_vector")
    def test_a_repeated_condition_is_prepared_and_still_sees_changes(self):
        prepared = "SELECT count(*) FROM pg_prepared_statements WHERE strpos(statement, 'moving') > 0"
        for turn in range(14):
            Shop.objects.update(name="staying")
            Shop.objects.filter(pk=turn % 4 + 1).update(name="moving")
            matching = Product.objects.filter(shop__name=Value("moving"))
            assert keys(search(matching)) == oracle(matching)
            assert connect().execute(prepared) == [(int(turn >= 5),)]

    @tag("any_vector")
    def test_a_failing_condition_raises_djangos_error(self):
        for condition in (Q(shop__name__regex="("), Q(price__gt=1 / (F("price") - 5)), Q(kind__contains="\0")):
            with self.subTest(condition), self.assertRaises(DataError), transaction.atomic():
                list(search().filter(condition))
        with self.assertRaisesMessage(dv.InputError, "dimensions"), transaction.atomic():
            list(Product.objects.filter(reviews__stars=1).search(INDEX, X[0, :3]))

    def test_it_stays_a_queryset(self):
        found, best = search(), oracle(Product.objects.all())
        assert found.count() == 10 and found.exists() and not search(Product.objects.none()).exists()
        assert [search().contains(Product(key)) for key in oracle(Product.objects.all(), 11)[-2:]] == [True, False]
        assert keys(found[2:5]) == best[2:5] and found.last().pk == best[-1]
        assert keys(found.iterator(3)) == keys(pickle.loads(pickle.dumps(search())).all()) == best
        assert keys(found.order_by("id")) == sorted(best) and keys(found.order_by("-distance")) == best[::-1]
        assert [row["id"] for row in found.values("id", "distance")] == list(found.values_list("id", flat=True)) == best
        assert keys(found.filter(distance__lt=float(DISTANCES[best[2:4]].mean()))) == best[:3]
        assert np.isclose(found.aggregate(Avg("distance"))["distance__avg"], DISTANCES[best].mean(), atol=1e-5)
        assert np.isclose(found[:3].aggregate(Max("distance"))["distance__max"], DISTANCES[best[2]], atol=1e-5)
        assert sum(row["n"] for row in found.order_by().values("shop").annotate(n=Count("id"))) == 10
        assert keys(found.annotate(place=Window(RowNumber(), order_by="distance")).filter(place__lte=2)) == best[:2]
        assert set(keys(found | Product.objects.filter(pk=99))) == {*best, 99}
        assert set(keys(Product.objects.filter(Q(pk__in=found) | Q(pk=99)))) == {*best, 99}
        assert len(found.union(found.filter(shop=1))) == len({*best, *oracle(Product.objects.filter(shop=1))})
        reviewed = Product.objects.annotate(n=Count("reviews")).filter(n__gt=0)
        assert keys(search(reviewed)) == keys(search(reviewed.select_related("shop").distinct())) == oracle(reviewed)
        with ranking_directly(3):
            assert keys(search(reviewed)) == oracle(reviewed)
        in_shop = Product.objects.filter(shop__name="shop 1")
        assert {review.product_id for review in Review.objects.filter(product__in=search(in_shop))} == {
            key for key in oracle(in_shop) if key % 3 == 0
        }
        assert keys(search(in_shop).select_for_update()) == oracle(in_shop)
        assert search(in_shop).update(price=-5) == 10 and set(keys(in_shop.filter(price=-5))) == set(oracle(in_shop))
        found.delete()
        assert Product.objects.count() == len(X) - 10 and not Product.objects.filter(pk__in=best).exists()

    @tag("any_vector")
    def test_a_child_model_finds_only_its_own_rows(self):
        for key in (20, 30, 40):
            Book.objects.create(id=key, shop_id=1, price=key, embedding=X[key].tolist(), pages=key)
        assert keys(search(Book.objects, 2)) == oracle(Book.objects.all(), 2)
        assert keys(search(Book.objects.filter(price__gt=20, pages__lt=40), 1)) == [30]
        assert keys(search(Product.objects.filter(book__pages__gt=0), 2)) == oracle(Book.objects.all(), 2)

    async def test_asyncio(self):
        found = search().filter(shop__name="shop 2")
        best = sorted(range(1, len(X), 4), key=DISTANCES.__getitem__)[:10]
        assert [product.pk async for product in found.all()] == [each.pk async for each in found.aiterator()] == best
        assert await found.acount() == 10 and (await found.afirst()).pk == best[0]

    @tag("any_vector")
    def test_a_granted_role_under_row_level_security(self):
        role = f"{connection.settings_dict['NAME']}_reader"
        connect().execute(
            f"SET CONSTRAINTS ALL IMMEDIATE; CREATE ROLE {role}; GRANT SELECT ON shop_product, shop_shop TO {role};"
            "ALTER TABLE shop_product ENABLE ROW LEVEL SECURITY; CREATE POLICY cheap ON shop_product USING (cost < 50)"
        )
        connect().index(INDEX).grant(role)
        connect().execute(f"SET LOCAL ROLE {role}")
        for condition in (Q(), Q(shop=2), Q(shop__name="shop 2"), Q(shop__name=Value("shop 2"))):
            assert keys(search().filter(condition)) == oracle(Product.objects.filter(condition, price__lt=50))

    @tag("any_vector")
    def test_mistakes_are_named(self):
        outer = Shop.objects.filter(Exists(search().filter(shop=OuterRef("pk"))))
        for mistake, message in (
            (lambda: Product.objects.search("nowhere", QUERY), "no index"),
            (lambda: Product.objects.search(INDEX, X[0, :3]), "dimensions"),
            (lambda: File.objects.using("default").knn(INDEX, 1), "not on that of shop.File"),
            (lambda: search(k=-1), "k must"),
            (lambda: search(where={"cost": 1}), r"Use filter\(\)"),
            (lambda: Product.objects.neighbors(INDEX, Product()), "Save it first"),
            (lambda: Product.objects.neighbors(INDEX, Shop(1)), "not of shop.Shop"),
            (lambda: Product.objects.search(INDEX, F("embedding")), "needs a value"),
            (lambda: outer, "outer query"),
        ):
            with self.subTest(message), self.assertRaisesRegex(dv.InputError, message), transaction.atomic():
                list(mistake())
        with self.assertRaisesRegex(TypeError, "slice"):
            search(Product.objects.all()[:5])
        with self.assertRaisesRegex(CommandError, "could not be maintained"):
            maintain()


@tag("any_vector")
class OnAnotherDatabase(TestCase):
    databases = frozenset({"default", "archive"})

    def test_the_router_places_the_indexes(self):
        assert connect().indexes() == [INDEX] and connect("archive").indexes() == ["files"]

    def test_codes_under_a_key_of_two_columns(self):
        owner, forms = uuid.UUID(int=7), [5, "000000000111", np.array([0xF0, 0x10], np.uint8), b"\xff\xf0", "00f", None]
        files = File.objects.bulk_create(File(owner=owner, path=f'{n}", %s', phash=c) for n, c in enumerate(forms))
        stored = File.objects.order_by("path")
        assert [file.phash for file in stored[:3]] == ["000000000101", "000000000111", "111100000001"]
        assert stored.get(phash=forms[2]) == files[2] and stored.filter(phash__in=[5, "00f"]).count() == 2
        assert list(stored.values_list(HammingDistance("phash", 5), flat=True)) == [0, 1, 5, 10, 2, None]
        assert stored.annotate(apart=HammingDistance("phash", F("phash"))).first().apart == 0
        for few in (1000, 1):
            with ranking_directly(few, a_candidate=0):
                for found, expected in (
                    (File.objects.within("files", 5, 2), [("0", 0), ("1", 1), ("4", 2)]),
                    (File.objects.within("files", 5, 2).exclude(path__contains="1"), [("0", 0), ("4", 2)]),
                    (
                        File.objects.using("archive").knn("files", 5, 2).exclude(path__contains="0"),
                        [("1", 1), ("4", 2)],
                    ),
                    (File.objects.filter(owner=owner).neighbors("files", files[0], 1), [("1", 1)]),
                ):
                    assert [(file.path[0], file.distance) for file in found] == expected
        with self.assertRaisesRegex(ValidationError, "12 bits"):
            File(owner=owner, path="x", phash="0101").full_clean()
        form = modelform_factory(File, fields=["phash"])
        assert [form({"phash": text}).is_valid() for text in ("00f", "", "0101")] == [True, True, False]


class WithCommits(TransactionTestCase):
    def test_maintain_trains_and_searches_follow_a_rebuild_and_a_flush(self):
        fill()
        index = connect().index(INDEX)
        assert keys(search()) == oracle(Product.objects.all())
        assert maintain().startswith(f"{INDEX}: trained") and index.status().trained
        assert maintain(INDEX, "--database", "default") == f"{INDEX}: nothing to do.\n"
        for n_bits in (None, 24):
            if n_bits:
                index.rebuild(n_bits=n_bits, force=True)
            for options in ({}, {"rerank": False}, {"exact": True, "candidates": 30}):
                assert [(each.pk, each.distance) for each in search(**options)] == index.search(QUERY, **options)
            for condition in OWN_FILTERS + OTHER_FILTERS:
                matching = Product.objects.filter(condition)
                assert keys(search(matching, exact=True, candidates=len(X))) == oracle(matching)
            with ranking_directly(3):
                for _ in range(7):  # often enough to be prepared
                    assert [each.shop_id for each in search().filter(shop__name=Value("shop 2"))] == [2] * 10
        call_command("flush", interactive=False)
        assert list(search()) == [] and not index.status().trained
        fill()
        assert keys(search()) == oracle(Product.objects.all())
        maintain()
        assert search()[0].pk == 7 and index.verify().ok

    @tag("any_vector")
    def test_pages_under_a_sifted_filter_have_no_gap_and_no_repeat(self):
        fill()
        maintain()
        matching = Product.objects.filter(price__gt=F("shop") * 25)

        def walk(k, between=lambda page: None, **options):
            shown = page = list(search(matching, k, **options))
            while page and len(shown) <= len(X):
                between(page)
                page = list(search(matching, k, after=page[-1], **options))
                shown = shown + page
            return keys(shown)

        with ranking_directly(3, a_candidate=0):
            for k, options in ((7, {}), (1, {"rerank": False}), (7, {"rerank": False, "exact": True})):
                assert sorted(walk(k, **options)) == sorted(keys(matching)), options
            for gone in (0, -1):
                shown = walk(7, lambda page, gone=gone: Product.objects.filter(pk=page[gone].pk).delete())
                lost = set(keys(matching.all())) - set(shown)
                assert all(DISTANCES[key] < DISTANCES[shown[6]] for key in lost)  # late rows of the first page

    @tag("any_vector")
    def test_a_query_space(self):
        fill()
        maintain()
        db, index = connect(), connect().index(INDEX)
        db.execute("CREATE VIEW clicks AS SELECT (vec::real[])[:5] AS query, id FROM shop_product")
        index.learn_space("short", examples="clicks")
        db.execute("DROP VIEW clicks")
        for condition, where in ((Q(), None), (Q(shop=2), {"shop_id": 2})):
            found = Product.objects.filter(condition).search(INDEX, QUERY[:5], space="short")
            assert [(each.pk, each.distance) for each in found] == index.search(QUERY[:5], space="short", where=where)
        found = Product.objects.filter(shop__name=Value("shop 2")).search(INDEX, QUERY[:5], space="short")
        assert [each.shop_id for each in found] == [2] * 10

    @tag("any_vector")
    def test_a_lost_connection_is_replaced(self):
        list(search())
        with connection.get_new_connection(connection.get_connection_params()) as other:
            other.execute("SELECT pg_terminate_backend(%s, 5000)", [connection.connection.info.backend_pid])
        with self.assertRaises(OperationalError):
            list(search())
        assert list(search()) == []

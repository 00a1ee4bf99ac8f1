"""Made-up databases in the naming styles of real ones, each with its true links, keys and time columns."""

from dataclasses import dataclass, field


@dataclass
class Style:
    tables: dict
    links: str
    keys: dict = field(default_factory=dict)
    times: dict = field(default_factory=dict)


STYLES = {
    "column prefixes and glued words": Style(
        {
            "region": (5, "i - 1 r_regionkey, 'r' || i r_name"),
            "nation": (25, "i - 1 n_nationkey, 'n' || i n_name, i % 5 n_regionkey"),
            "supplier": (40, "i s_suppkey, pick(25, 1) - 1 s_nationkey, i * 1.5 s_acctbal"),
            "customer": (150, "i c_custkey, pick(25, 2) - 1 c_nationkey, 'm' || i % 5 c_mktsegment"),
            "part": (200, "i p_partkey, pick(50, 3) p_size"),
            "partsupp": (800, "(i - 1) // 4 + 1 ps_partkey, i % 40 + 1 ps_suppkey, pick(99, 4) ps_availqty"),
            "orders": (500, "i * 4 o_orderkey, pick(150, 5) o_custkey, day(1995) o_orderdate, 0 o_shippriority"),
            "lineitem": (
                2000,
                "((i - 1) // 4 + 1) * 4 l_orderkey, (pick(800, 6) - 1) // 4 + 1 l_partkey, "
                "pick(800, 6) % 40 + 1 l_suppkey, i % 4 + 1 l_linenumber, pick(50, 7) l_quantity, "
                "day(1996) l_shipdate, day(1996) l_commitdate, day(1997) l_receiptdate",
            ),
        },
        "nation.n_regionkey>region supplier.s_nationkey>nation customer.c_nationkey>nation partsupp.ps_partkey>part "
        "partsupp.ps_suppkey>supplier orders.o_custkey>customer lineitem.l_orderkey>orders lineitem.l_partkey>part "
        "lineitem.l_suppkey>supplier lineitem.l_partkey+l_suppkey>partsupp",
        {"lineitem": "l_orderkey+l_linenumber", "partsupp": "ps_partkey+ps_suppkey"},
        {"orders": "o_orderdate"},
    ),
    "camel case with Id keys and roles": Style(
        {
            "Users": (
                300,
                "i Id, pick(200, 1) Reputation, day(2010) CreationDate, day(2014) LastAccessDate, i * 7 AccountId",
            ),
            "Posts": (
                900,
                "i // 2 * 3 + i % 2 * pick(2, 0) Id, pick(2, 2) PostTypeId, pick(330, 3) OwnerUserId, "
                "CASE WHEN i % 3 = 0 THEN pick(300, 4) END LastEditorUserId, "
                "CASE WHEN i % 2 = 0 THEN pick(400, 5) * 3 END ParentId, "
                "CASE WHEN i % 4 = 1 THEN pick(450, 6) * 3 END AcceptedAnswerId, "
                "pick(20, 7) Score, pick(9, 8) CommentCount, day(2011) CreationDate, day(2012) LastEditDate",
            ),
            "Comments": (1200, "i Id, pick(450, 9) * 3 PostId, pick(300, 10) UserId, day(2011) CreationDate"),
            "Votes": (1500, "i Id, pick(450, 11) * 3 PostId, pick(12, 12) VoteTypeId, day(2011) CreationDate"),
            "PostLinks": (
                90,
                "i Id, pick(450, 13) * 3 PostId, pick(450, 14) * 3 RelatedPostId, pick(3, 15) LinkTypeId",
            ),
            "Badges": (400, "i Id, pick(300, 16) UserId, pick(3, 17) AS Class, day(2011) AS Date"),
        },
        "Posts.OwnerUserId>Users Posts.LastEditorUserId>Users Posts.ParentId>Posts Posts.AcceptedAnswerId>Posts "
        "Comments.PostId>Posts Comments.UserId>Users Votes.PostId>Posts PostLinks.PostId>Posts "
        "PostLinks.RelatedPostId>Posts Badges.UserId>Users",
        {"Users": "Id", "PostLinks": "Id"},
        {**dict.fromkeys(["Users", "Posts", "Comments", "Votes"], "CreationDate"), "Badges": "Date"},
    ),
    "yearly figures with composite keys": Style(
        {
            "People": (200, "'p' || i playerID, 1950 + pick(40, 1) birthYear, day(1990) debut, 'r' || i retroID"),
            "Franchises": (10, "'F' || i franchID, 'name' || i franchName"),
            "Teams": (
                100,
                "2000 + i % 10 yearID, 'L' || (i - 1) // 50 lgID, 'T' || (i - 1) // 10 teamID, "
                "'F' || (i - 1) // 10 + 1 franchID, pick(90, 2) W",
            ),
            "Batting": (
                2000,
                "'p' || (i - 1) // 20 + 1 playerID, 2000 + i % 10 yearID, i // 10 % 2 + 1 stint, "
                "'T' || pick(10, 3) - 1 teamID, pick(9, 4) HR",
            ),
            "Pitching": (
                600,
                "'p' || (i - 1) // 20 + 1 playerID, 2000 + i % 10 yearID, i // 10 % 2 + 1 stint, "
                "'T' || pick(10, 5) - 1 teamID, pick(9, 6) SO",
            ),
        },
        "Teams.franchID>Franchises Batting.playerID>People Pitching.playerID>People Batting.yearID+teamID>Teams "
        "Pitching.yearID+teamID>Teams",
        {"People": "playerID", "Teams": "yearID+teamID", "Batting": "playerID+yearID+stint"},
        dict.fromkeys(["Teams", "Batting", "Pitching"], "yearID"),
    ),
    "exported files with hashed keys": Style(
        {
            "shop_customers_dataset": (
                300,
                "md5('c' || i) customer_id, md5('u' || i // 2) customer_unique_id, "
                "1000 + pick(90, 1) customer_zip_code_prefix",
            ),
            "shop_orders_dataset": (
                300,
                "md5('o' || i) order_id, md5('c' || i) customer_id, day(2018) order_approved_at, "
                "day(2017) order_purchase_timestamp, day(2018) order_delivered_carrier_date, "
                "day(2018) order_estimated_delivery_date",
            ),
            "shop_order_items_dataset": (
                600,
                "md5('o' || (i + 1) // 2) order_id, i % 2 + 1 order_item_id, md5('p' || pick(80, 2)) product_id, "
                "day(2018) shipping_limit_date",
            ),
            "shop_order_payments_dataset": (
                400,
                "md5('o' || (i + 1) // 2) order_id, i % 2 + 1 payment_sequential, i * 1.5 payment_value",
            ),
            "shop_products_dataset": (80, "md5('p' || i) product_id, 'kind' || pick(12, 3) product_category_name"),
            "product_category_name_translation": (
                12,
                "'kind' || i product_category_name, 'sort' || i product_category_name_english",
            ),
        },
        "shop_orders_dataset.customer_id>shop_customers_dataset shop_order_items_dataset.order_id>shop_orders_dataset "
        "shop_order_items_dataset.product_id>shop_products_dataset "
        "shop_order_payments_dataset.order_id>shop_orders_dataset "
        "shop_products_dataset.product_category_name>product_category_name_translation",
        {
            "shop_order_items_dataset": "order_id+order_item_id",
            "shop_order_payments_dataset": "order_id+payment_sequential",
        },
        {"shop_orders_dataset": "order_purchase_timestamp"},
    ),
    "singular names with audit columns": Style(
        {
            "language": (6, "i language_id, 'l' || i AS name, DATE '2006-02-15' last_update"),
            "film": (
                100,
                "i film_id, 2006 release_year, 1 language_id, NULL::INT original_language_id, "
                "pick(6, 1) rental_duration",
            ),
            "film_text": (100, "i film_id, 't' || i title"),
            "store": (2, "i store_id, i manager_staff_id"),
            "staff": (2, "i staff_id, i store_id"),
            "customer": (
                60,
                "i customer_id, pick(2, 2) store_id, DATE '2006-12-14' create_date, DATE '2007-02-15' last_update",
            ),
            "inventory": (300, "i inventory_id, pick(100, 3) film_id, pick(2, 4) store_id"),
            "rental": (
                900,
                "i rental_id, day(2006) return_date, day(2005) rental_date, pick(300, 5) inventory_id, "
                "pick(60, 6) customer_id, pick(2, 7) staff_id",
            ),
        },
        "film.language_id>language film.original_language_id>language film_text.film_id>film "
        "store.manager_staff_id>staff staff.store_id>store "
        "customer.store_id>store inventory.film_id>film inventory.store_id>store rental.inventory_id>inventory "
        "rental.customer_id>customer rental.staff_id>staff",
        {"film_text": "film_id"},
        {"rental": "rental_date"},
    ),
    "roles without id": Style(
        {
            "countries": (11, "i * 13 id, 'c' || i AS name"),
            "teams": (40, "i id, 9000 + i * 3 team_api_id, pick(11, 1) * 13 country"),
            "players": (300, "i id, day(1990) birthday, pick(40, 2) team, pick(30, 3) age, pick(5, 4) AS matches"),
            "matches": (
                600,
                "i id, day(2010) kickoff, pick(40, 5) home_team, pick(40, 6) away_team, "
                "9000 + pick(40, 7) * 3 winner_team_api_id, pick(5, 8) home_team_goal, pick(300, 9) home_player_1, "
                "pick(3, 10) red_card_player",
            ),
        },
        "teams.country>countries players.team>teams matches.home_team>teams matches.away_team>teams "
        "matches.winner_team_api_id>teams.team_api_id matches.home_player_1>players",
        {"teams": "id"},
        {"matches": "kickoff"},
    ),
    "opaque names": Style(
        {
            "title_basics": (200, "'tt' || i tconst, 'film' || i primaryTitle, 1950 + pick(60, 1) startYear"),
            "title_ratings": (150, "'tt' || i tconst, pick(100, 2) / 10 averageRating"),
            "name_basics": (300, "'nm' || i nconst, 'who' || i primaryName"),
            "title_principals": (800, "'tt' || (i + 3) // 4 tconst, i % 4 + 1 ordering, 'nm' || pick(305, 3) nconst"),
            "title_episode": (50, "'tt' || i + 100 tconst, 'tt' || pick(10, 4) parentTconst, pick(5, 5) seasonNumber"),
        },
        "title_ratings.tconst>title_basics title_principals.tconst>title_basics title_principals.nconst>name_basics "
        "title_episode.tconst>title_basics title_episode.parentTconst>title_basics",
        {"title_basics": "tconst", "name_basics": "nconst", "title_ratings": "tconst"},
    ),
    "upper case and abbreviations": Style(
        {
            "TBL_DEPARTMENTS": (9, "'d' || i DEPT_NO, 'n' || i DEPT_NAME"),
            "TBL_EMPLOYEES": (
                200,
                "10000 + i EMP_NO, day(1960) BIRTH_DATE, day(1990) HIRE_DATE, "
                "CASE WHEN i > 5 THEN 10000 + pick(5, 1) END MGR",
            ),
            "TBL_DEPT_EMP": (
                300,
                "10001 + i % 200 EMP_NO, 'd' || i % 9 + 1 DEPT_NO, day(1992) FROM_DATE, day(1995) TO_DATE",
            ),
            "TBL_SALARIES": (
                900,
                "10001 + i % 200 EMP_NO, 40000 + i SALARY, DATE '1992-01-01' + i::INT FROM_DATE, day(1995) TO_DATE",
            ),
            "TBL_EXPENSES": (400, "i ID_EXPENSE, 10000 + pick(200, 2) APPROVED_BY, 10000 + pick(200, 3) FK_EMPLOYEE"),
        },
        "TBL_EMPLOYEES.MGR>TBL_EMPLOYEES TBL_DEPT_EMP.EMP_NO>TBL_EMPLOYEES TBL_DEPT_EMP.DEPT_NO>TBL_DEPARTMENTS "
        "TBL_SALARIES.EMP_NO>TBL_EMPLOYEES TBL_EXPENSES.APPROVED_BY>TBL_EMPLOYEES "
        "TBL_EXPENSES.FK_EMPLOYEE>TBL_EMPLOYEES",
        {"TBL_SALARIES": "EMP_NO+FROM_DATE", "TBL_DEPT_EMP": "EMP_NO+DEPT_NO", "TBL_EXPENSES": "ID_EXPENSE"},
        {"TBL_DEPT_EMP": "FROM_DATE", "TBL_SALARIES": "FROM_DATE"},
    ),
    "graphs and lookup tables": Style(
        {
            "paper": (200, "i * 37 paper_id, 'c' || i % 7 class_label"),
            "cites": (500, "pick(200, 1) * 37 cited_paper_id, pick(200, 2) * 37 citing_paper_id"),
            "content": (900, "pick(200, 3) * 37 paper_id, 'word' || pick(90, 4) word_cited_id"),
            "airports": (30, "'A' || chr(64 + i::INT) iata, 'town' || i city"),
            "routes": (
                400,
                "'A' || chr(64 + pick(30, 5)::INT) origin, 'A' || chr(64 + pick(30, 6)::INT) dest, "
                "pick(30, 7) distance",
            ),
            "node": (50, "i id, pick(9, 8) degree"),
            "edge": (600, "pick(50, 9) src, pick(50, 10) dst, pick(50, 11) hops"),
            "kind_type": (7, "i id, 'k' || i kind"),
            "title": (80, "i id, pick(7, 12) kind_id, pick(4, 13) format_id"),
        },
        "cites.cited_paper_id>paper cites.citing_paper_id>paper content.paper_id>paper routes.origin>airports "
        "routes.dest>airports edge.src>node edge.dst>node title.kind_id>kind_type",
        {"airports": "iata", "edge": ""},
    ),
    "applications sharing an identifier": Style(
        {
            "application": (300, "100000 + i SK_ID_CURR, i % 2 TARGET, i * 2.5 AMT_CREDIT"),
            "bureau": (700, "100000 + pick(340, 1) SK_ID_CURR, 500000 + i SK_ID_BUREAU, -pick(900, 2) DAYS_CREDIT"),
            "bureau_balance": (2000, "500000 + pick(760, 3) SK_ID_BUREAU, -pick(9, 4) MONTHS_BALANCE"),
            "previous_application": (600, "200000 + i SK_ID_PREV, 100000 + pick(340, 5) SK_ID_CURR"),
            "installments": (2000, "200000 + pick(600, 6) SK_ID_PREV, pick(5, 7) NUM_INSTALMENT_VERSION"),
        },
        "bureau.SK_ID_CURR>application bureau_balance.SK_ID_BUREAU>bureau previous_application.SK_ID_CURR>application "
        "installments.SK_ID_PREV>previous_application",
        {"application": "SK_ID_CURR", "bureau": "SK_ID_BUREAU"},
    ),
}

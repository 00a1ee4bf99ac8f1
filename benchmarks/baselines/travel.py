"""Model-written features for the travel tasks: a user's activity, and a question's title and author."""

from pathlib import Path

import pandas as pd

from benchmarks.baselines.query import query
from benchmarks.baselines.words import word_scores

# A vote is dated by its day, so it counts from that day's end.
_EVENTS = """
event AS (
    SELECT OwnerUserId AS UserId, CreationDate AS moment, if(PostTypeId = 1, 'question', 'answer') AS kind FROM posts
    UNION ALL SELECT UserId, CreationDate, 'comment' FROM comments
    UNION ALL SELECT UserId, Date, 'badge' FROM badges
    UNION ALL SELECT OwnerUserId, ClosedDate, 'closure' FROM posts WHERE ClosedDate IS NOT NULL
    UNION ALL SELECT p.OwnerUserId, v.CreationDate + INTERVAL 1 DAY, if(VoteTypeId = 2, 'upvote', 'downvote')
        FROM votes v JOIN posts p ON p.Id = v.PostId WHERE VoteTypeId IN (2, 3)
)"""
_KINDS = ("question", "answer", "comment", "badge", "closure", "upvote", "downvote")
_COUNTS = ", ".join(f"count(*) FILTER (kind = '{kind}') AS {kind}s" for kind in _KINDS)
_RECENT_COUNTS = ", ".join(f"count(*) FILTER (kind = '{kind}' AND age <= 91) AS {kind}s_91d" for kind in _KINDS)
_ACTS = ", ".join(f"count(*) FILTER (is_act AND age <= {days}) AS acts_{days}d" for days in (7, 30, 91, 182, 365))

_ENGAGEMENT = f"""
WITH {_EVENTS}, seen AS (
    SELECT e.*, kind, days_between(moment, e.date) AS age, kind IN ('question', 'answer', 'comment') AS is_act
    FROM example e LEFT JOIN event v ON v.UserId = e.UserId AND v.moment < e.date
)
SELECT split, target, days_between(u.CreationDate, date) AS account_days, {_COUNTS}, {_RECENT_COUNTS}, {_ACTS},
    min(age) FILTER (is_act) AS days_since_act, max(age) FILTER (is_act) AS days_since_first_act,
    min(age) FILTER (kind = 'badge') AS days_since_badge, min(age) FILTER (kind = 'upvote') AS days_since_upvote,
    count(DISTINCT floor(age)) FILTER (is_act) AS active_days,
    count(DISTINCT floor(age / 30)) FILTER (is_act AND age <= 360) AS active_months,
    sum(exp(-age / 91)) FILTER (is_act) AS acts_decayed
FROM seen LEFT JOIN users u ON u.Id = UserId AND u.CreationDate < date
GROUP BY date, UserId, split, target, u.CreationDate
ORDER BY date, UserId
"""

_CLOSED = rf"""
WITH {_EVENTS}, asked AS (SELECT e.*, OwnerUserId, Title FROM example e JOIN posts p ON p.Id = e.PostId),
author AS (
    SELECT PostId, {_COUNTS}, closures / nullif(questions, 0) AS closed_share,
        min(days_between(moment, date)) FILTER (kind = 'question') AS days_since_question
    FROM asked a LEFT JOIN event v ON v.UserId = a.OwnerUserId AND v.moment < a.date GROUP BY PostId
)
SELECT split, target, Title AS title, length(Title) AS title_length, len(split(Title, ' ')) AS title_words,
    (Title LIKE '%?')::INT AS ends_in_question_mark, regexp_matches(Title, '^[a-z]')::INT AS starts_in_lower_case,
    regexp_matches(Title, '\d')::INT AS has_digit, hour(date) AS hour, isodow(date) AS weekday,
    days_between(u.CreationDate, date) AS account_days, author.* EXCLUDE (PostId)
FROM asked JOIN author USING (PostId) LEFT JOIN users u ON u.Id = OwnerUserId AND u.CreationDate <= date
ORDER BY date, PostId
"""


def engagement(folder: Path) -> pd.DataFrame:
    return query(folder, _ENGAGEMENT, "engagement")


def closed(folder: Path) -> pd.DataFrame:
    rows = query(folder, _CLOSED, "closed")
    rows["title_score"] = word_scores(rows.pop("title"), rows.target, (rows.split == "train").to_numpy())
    return rows

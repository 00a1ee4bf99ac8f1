"""What `sqlrel learn` says of a model's features."""

from typing import Any

from sqlrel.cli.console import say, show_table
from sqlrel.wording.ideas import idea_of
from sqlrel.wording.outline import group_by_idea, outline
from sqlrel.wording.weights import describe_weights, standing_out


def features_document(model: Any) -> dict[str, Any]:
    importances, features = model.feature_importances_.tolist(), []
    for feature, name, share in zip(model.features_, model.get_feature_names_out(), importances, strict=True):
        features.append({"feature": str(feature), "name": name, "importance": share, "idea": idea_of(feature)})
        for side, pairs in standing_out(feature).items():
            features[-1][side] = [{"value": value, "points": points} for value, points in pairs]
    ideas = [{"idea": idea.text, "importance": idea.amount} for idea in group_by_idea(model.features_, importances)]
    document: dict[str, Any] = {"ideas": ideas, "features": features}
    if ranking := model.fitted_model().ranking:
        sources = [{"source": each.name, "size": each.size, "recall": each.recall} for each in ranking.sources]
        document["candidates"] = {"per_example": ranking.n_candidates, "recall": ranking.recall, "sources": sources}
    return document


def show_sources(model: Any) -> None:
    if ranking := model.fitted_model().ranking:
        say("\nCandidates, and the share of the true items that they held at the latest cutoffs", "bold")
        rows = [(each.name, f"up to {each.size}", f"{each.recall:.1%}") for each in ranking.sources]
        rows.append(("all together", f"{ranking.n_candidates:.0f}", f"{ranking.recall:.1%}"))
        show_table(["source", "items", "recall"], rows, right=[1, 2])


def show_features(model: Any, n_leading: int) -> None:
    features, importances = model.features_, model.feature_importances_.tolist()
    rows = []
    for idea in outline(features, importances, n_leading):
        is_plain = idea.is_said_by(first := str(features[idea.members[0]]))
        rows.append((f"{idea.amount:.0%}", first if is_plain else idea.heading))
        for i in idea.leading:
            if not is_plain:
                rows.append(("", f"  {features[i]}" + f" ({importances[i]:.0%})" * (len(idea.members) > 1)))
            rows += [("", f"    {line}") for line in describe_weights(features[i])]
    show_table(["importance", "idea, and its leading features"], rows, right=[0])

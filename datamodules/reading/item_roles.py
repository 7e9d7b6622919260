"""Which column of an item or user table is the id, the title, a feature, a parent, text or a vector."""

from penchant.datamodules.data.settings import ItemColumns, UserColumns
from penchant.datamodules.reading.header import CATEGORIES, last_word, named_for, plain, stem
from penchant.datamodules.reading.item_cells import PARENTS, ItemCells
from penchant.datamodules.reading.table import Table
from penchant.errors import InputError

type Roles = dict[str, list[int]]  # role → the positions of its columns

LABELS = CATEGORIES | {"brand", "department", "subcategory", "type"}  # last words of columns that are features
TEXTS = {"text", "description", "summary", "overview", "abstract", "synopsis", "plot", "bio"}  # likewise
VECTORS = {"vector", "embedding"}
PERSONAL = {"name", "firstname", "lastname", "surname", "username", "email", "mail", "phone", "address", "password"}


def stated_roles(table: Table, given: ItemColumns | UserColumns, noun: str, may_lack: bool) -> Roles:
    """The roles that the settings name. With `may_lack`, only the id must be there."""
    roles: Roles = {}
    for role, columns in given.model_dump(exclude={"shared_ids"}, exclude_none=True).items():
        roles[role] = []
        for column in columns if isinstance(columns, list) else [columns]:
            try:
                roles[role].append(table.position(column, f"data.{noun}_columns.{role}"))
            except InputError:
                if role == "id" or not may_lack:
                    raise
    return roles


def guessed_key(table: Table, noun: str) -> int:
    """The column of ids: the first, unless only a later one is named like an id."""
    names = table.names or []
    first_is_id = named_for(noun, names[:1]) or named_for("id", names[:1])
    keys = ([] if first_is_id else named_for("id", names) or named_for(noun, names)) or [0]
    if len(keys) > 1:
        setting = f"data.{noun}_columns.id={keys[0]}"
        raise table.unclear(f"several columns could be the {noun}'s id. Set one, as in {setting}")
    return keys[0]


def roles_of(table: Table, cells: list[ItemCells], key: int, stated: Roles, noun: str) -> Roles:
    """The stated roles, and a guess for each other. A URL, a name or an id is never guessed to be a feature."""
    rest = [n for n, each in enumerate(cells) if n != key and (each.text != "").any()]
    title = (stated.get("title") or _titles(table, cells, key, rest))[:1] if noun == "item" else []
    free = [n for n in rest if n not in stated.get("features", []) + stated.get("parents", [])]
    roles = {
        "text": [n for n in free if last_word(cells[n].name) in TEXTS and not cells[n].holds_urls],
        "vector": [n for n in free if last_word(cells[n].name) in VECTORS and cells[n].holds_vectors],
    } | stated
    rest = [n for n in rest if n not in title + roles["text"] + roles["vector"] and not cells[n].holds_urls]
    guessed = _item_features(table, cells, rest) if noun == "item" else _user_features(cells, rest)
    return guessed | roles | {"title": title}


def _titles(table: Table, cells: list[ItemCells], key: int, rest: list[int]) -> list[int]:
    if not table.names:
        return [n for n in rest[:1] if not cells[n].is_numeric]
    thing = stem(cells[key].name)
    return [n for n in rest if plain(cells[n].name) in ("title", "name", "movietitle", f"{thing}name", f"{thing}title")]


def _item_features(table: Table, cells: list[ItemCells], rest: list[int]) -> Roles:
    """Numbers, and columns that are named for categories or parents."""
    if not table.names:
        parents = [n for n in rest if any("|" in cell for cell in table.sample(n))]
        flags = [n for n in rest if cells[n].text.isin(["", "0", "1"]).all()]
        return {"features": sorted({*parents, *flags}), "parents": parents}

    def is_feature(column: ItemCells) -> bool:
        is_label = stem(column.name) in CATEGORIES or last_word(column.name) in LABELS
        # RecBole marks a column of categories with ":token".
        return is_label or (not column.is_named_as_id and (column.is_numeric or ":token" in column.name))

    return {
        "features": [n for n in rest if is_feature(cells[n])],
        "parents": [n for n in rest if stem(cells[n].name) in PARENTS],
    }


def _user_features(cells: list[ItemCells], rest: list[int]) -> Roles:
    """Numbers, and any other column whose values repeat."""
    attributes = [n for n in rest if not cells[n].is_named_as_id and last_word(cells[n].name) not in PERSONAL]
    repeating = [n for n in attributes if cells[n].is_numeric or cells[n].categories().duplicated().any()]
    return {"features": repeating, "parents": []}

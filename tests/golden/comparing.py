"""Comparing today's reports with the released ones. Today's may always hold more."""

from xml.etree import ElementTree

# These lists hold sentences, and any of them may become empty.
_SENTENCES = ("notes", "warnings")


def lost_fields(old, new, path=""):
    """The fields of the old JSON that the new one lacks, or holds with another type."""
    return sorted(set(_lost([old], [new], path)))


def _lost(olds, news, path):
    """Compares all values at one path. A field may be null in some entries, but not newly in all."""
    olds, news = ([value for value in values if value is not None] for values in (olds, news))
    if not olds:
        return
    allowed = {type(value) for value in olds}
    if float in allowed:
        allowed.add(int)
    if not news or not {type(value) for value in news} <= allowed:
        yield path
    elif dict in allowed:
        for key in {key for old in olds for key in old}:
            if all(key in old for old in olds) and not all(key in new for new in news):
                yield f"{path}.{key}"
            else:
                yield from _lost(
                    [old.get(key) for old in olds], [new.get(key) for new in news], f"{path}.{key}"
                )
    elif list in allowed and not path.endswith(_SENTENCES):
        olds, news = ([item for value in values for item in value] for values in (olds, news))
        yield from _lost(olds, news, f"{path}[]")


def pick(entries, fields):
    """These fields of each entry, in an order that does not depend on the entries'. `a.b` is nested."""

    def value(entry, field):
        for key in field.split("."):
            entry = None if entry is None else entry[key]
        return entry

    return sorted(({field: value(entry, field) for field in fields.split()} for entry in entries), key=repr)


def junit_cases(file):
    """The names by which CI follows each test, with the kind of its failure if it has one."""
    return {
        (suite.get("name"), case.get("classname"), case.get("name"), *_failures(case))
        for suite in ElementTree.parse(file).iter("testsuite")
        for case in suite.iter("testcase")
    }


def _failures(case):
    return [(each.tag, each.get("type")) for each in case if each.tag in ("failure", "error")]

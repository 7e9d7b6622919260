import json
import logging

import penchant
from penchant.training.data_summary import describe_data, summary_lines
from tests.support import dataset


def test_the_summary_counts_every_row(write, caplog):
    text = "Export\nuserId,note,movieId,rating,date\n" + "ann,,x,1,02/01/2024\n" * 2 + ",total,,,\n,,w,3,02/01/2024\n"
    text += "ann,,y,5,14/03/2024\nbo\x1b,,x,4,02/01/2024\nbo\x1b,,y,2,02/01/2024\ncy,,z,2,02/01/2025\n"
    with caplog.at_level(logging.INFO, "penchant"):
        summary = describe_data(dataset(write(text), k_core=2), None)
    assert [" ".join(line.split()) for line in caplog.messages[1:]] == [
        r"user userId (ann | bo\x1b | cy)",
        "item movieId (x | w | y)",
        "value rating (1 | 3 | 5)",
        "time date (02/01/2024 | 14/03/2024 | 02/01/2025), day first",
        "unused note",
        "rows 9 read, 1 dropped (above the header), 1 dropped (empty in the columns used), "
        "1 dropped (with no user), 1 dropped (outside the k-core), 1 repeat merged by sum",
        "kept 4 interactions, 2 users, 2 items",
        "values 1 to 5; these look like ratings, and even a low one is a positive unless data.min_value is set",
        "times 2024-01-02 00:00 to 2024-03-14 00:00 UTC",
    ]
    assert "ann" not in json.dumps(summary) + "".join(summary_lines(summary))


def test_fit_logs_the_summary_and_keeps_it_without_ids(listens, caplog):
    events = listens.assign(user="person-" + listens.user.astype(str), event="play", device="phone")
    with caplog.at_level(logging.INFO, "penchant"):
        summary = penchant.fit("popular", events).metrics["data"]
    assert "person-" in caplog.text and "data.event_weights" in caplog.text
    assert summary["unused_columns"] == ["device"] and summary["events"] == {"play": len(events)}
    assert json.loads(json.dumps(summary)) == summary and "person-" not in json.dumps(summary)

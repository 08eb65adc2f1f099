import numpy as np
import pytest
import soundfile

from birdwatchd.corpus.manifest import ANY_SPECIES, read_sources
from birdwatchd.errors import UsageError

CLEAN = "path,species,fold,recordist\nx/a.wav,Emberiza cirlus,1,Jérôme\nx/b.wav,Parus major,2,\n"
RAVEN = "Selection\tView\tBegin Time (s)\tEnd Time (s)\tSpecies\n"


@pytest.fixture
def files(tmp_path):
    """Writes files by name, beside two recordings, and returns the first."""

    def write(contents):
        for name, content in {"x/a.wav": "", "x/b.wav": "", **contents}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return [tmp_path / next(iter(contents))]

    return write


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace("\n", "\r\n").encode("cp1252"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.encode("utf-8-sig"),
        "My birds, 2027\n\n" + CLEAN.replace("\n", "\n,,,\n\n"),
        CLEAN.replace("path,species", " File , Scientific Name ").replace("x/", "x\\"),
        CLEAN.replace("Emberiza cirlus", "EMBERIZA_CIRLUS").replace(",1,", ",1.0,").replace("2,", "2,NA"),
    ],
)
def test_a_manifest_reads_the_same_however_it_was_saved(files, tmp_path, text):
    found = [(one.path, one.species, one.fold, one.recordist) for one in read_sources(files({"m.csv": text}))]
    assert found == [
        (tmp_path / "x/a.wav", "Emberiza cirlus", 1, "Jérôme"),
        (tmp_path / "x/b.wav", "Parus major", 2, ""),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("b.wav", "c.wav"), "line 3: no file .*c.wav"),
        (CLEAN.replace("Parus major", ""), "line 3: .*b.wav has no species"),
        (CLEAN.replace(",2,", ",two,"), "line 3: the fold 'two'"),
        (CLEAN.replace("Jérôme", "Smith, J"), "line 2: more cells"),
        (CLEAN.replace("Jérôme", '"J'), "unexpected end"),
        (CLEAN.replace("fold", "Species"), "two columns"),
        ("x/a.wav,Parus major\n", "no header"),
        ("path,species\n", "no recordings"),
        (b"PK\3\4\0\0\x81", "not a text file"),
    ],
)
def test_a_mistake_is_named_with_its_place(files, text, message):
    with pytest.raises(UsageError, match=message):
        read_sources(files({"m.csv": text}))


def test_folds_pick_rows_and_a_source_given_twice_counts_once(files):
    sources = files({"m.csv": CLEAN})
    assert [one.species for one in read_sources(sources * 2, folds={2})] == ["Parus major"]
    with pytest.raises(UsageError, match=r"folds \[7\]"):
        read_sources(sources, folds={7})


def test_folders_name_their_species(files, tmp_path):
    files({"f/emberiza_cirlus/2024/a.mp3": "", "f/Parus major_Great Tit/b.wav": ""})
    found = {(one.species, one.common_name) for one in read_sources([tmp_path / "f"])}
    assert found == {("Emberiza cirlus", "Emberiza cirlus"), ("Parus major", "Great Tit")}


def test_a_folder_of_sounds_to_ignore_needs_no_species(files, tmp_path):
    files({"gate/squeak.wav": ""})
    assert [(one.species, one.label) for one in read_sources([tmp_path / "gate"], labelled=False)] == [
        ("", "gate")
    ]
    with pytest.raises(UsageError, match="has no species"):
        read_sources([tmp_path / "gate"])


@pytest.mark.parametrize(
    ("name", "labels"),
    [
        ("a.txt", "1.5\t2.5\tsong 1\n\\\t2000\t8000\n4\t5\t\n7\t7\tpoint\n"),
        ("a.labels.txt", "1,5\t2,5\tEmberiza cirlus\n3\t4\tBlackbird\n4\t5\temberiza_cirlus 0.9\n"),
        (
            "a.Table.1.selections.txt",
            RAVEN + "1\tWaveform\t1.5\t2.5\t\n1\tSpectrogram\t1.5\t2.5\t\n2\t\t4\t5\t\n",
        ),
    ],
)
def test_labels_beside_a_recording_give_the_spans_of_its_species(files, name, labels):
    first, second = read_sources(files({"m.csv": CLEAN, f"x/{name}": labels}))
    assert (first.spans, second.spans) == (((1.5, 2.5), (4, 5)), ())


def test_notes_and_the_results_of_analyze_are_not_taken_for_labels(files):
    sources = files({"m.csv": CLEAN, "x/a.txt": "12 May, windy", "x/a.birdwatchd.labels.txt": "1\t2\t\n"})
    assert read_sources(sources)[0].spans == ()


def test_one_raven_table_may_cover_several_files_and_species(files):
    table = (
        "Begin Time (s)\tEnd Time (s)\tBegin Path\tFile Offset (s)\tSpecies\n"
        "1\t2\tC:\\x\\a.wav\t1\tParus major\n63\t65\tC:\\x\\b.wav\t3\tParus major\n"
        "66\t67\tC:\\x\\b.wav\t6\tTurdus merula\n"
    )
    found = read_sources(files({"m.csv": "path,labels\nx/b.wav,t.txt\n", "t.txt": table}))
    assert [(one.species, one.spans) for one in found] == [
        ("Parus major", ((3, 5),)),
        ("Turdus merula", ((6, 7),)),
    ]


def test_labels_that_name_only_something_else_are_refused_until_the_manifest_explains_them(files):
    labels = {"x/a.txt": "1\t2\tCL\n3\t4\tB\n"}
    with pytest.raises(UsageError, match="no label names Emberiza cirlus, only 'B', 'CL'"):
        read_sources(files({"m.csv": CLEAN, **labels}))
    (found,) = read_sources(files({"m.csv": "path,species,label\nx/a.wav,Emberiza cirlus,CL\n", **labels}))
    assert found.spans == ((1, 2),)


def test_the_corpus_manifests_are_read_in_full(shared):
    targets = read_sources([shared / "corpus/targets.csv"])
    assert (len(targets), len({one.species for one in targets})) == (938, 30)
    assert len(read_sources([shared / "corpus/non-bird.csv"], labelled=False)) == 431


REED = "path,species,common_name\nx/a.wav,Acrocephalus scirpaceus,Reed Warbler\n"


def raven(columns, *rows):
    """A label of a second for each row, from 0 s on."""
    lines = [f"{at}\t{at + 1}\t{row}\n" for at, row in enumerate(rows)]
    return "".join([f"Begin Time (s)\tEnd Time (s)\t{columns}\n", *lines])


def starts(files, manifest, table):
    found = read_sources(files({"m.csv": manifest, "x/a.txt": table}))
    return {one.species: [start for start, _ in one.spans] for one in found}


@pytest.mark.parametrize(
    ("text", "counts"),
    [
        *((text, True) for text in ("reed warbler", "Common Reed Warbler", "male Reed Warbler, song 2")),
        *((text, True) for text in ("Eurasian Reed-Warbler 0.93", "Acrocephalus scirpaceus fuscus", "call")),
        *((text, False) for text in ("Great Reed Warbler", "Blyth's Reed Warbler", "Reed Warbler + Robin")),
        *((text, False) for text in ("not Reed Warbler", "?", "Reed Warbler?", "-Reed Warbler", "song?")),
        *((text, False) for text in ("Reed Warbler (maybe)", "Acrocephalus scirpaceus wrong", "-", "x")),
        *((f"{sign}Reed Warbler", sign == "♂ ") for sign in ("~", "¿", "≠ ", "❌ ", "¬", "♂ ")),
    ],
)
def test_a_label_counts_only_if_it_surely_names_the_bird(files, text, counts):
    found = starts(files, REED, f"0\t1\tReed Warbler\n1\t2\t{text}\n")
    assert found == {"Acrocephalus scirpaceus": [0, 1] if counts else [0]}


def test_each_raven_row_is_read_from_whichever_column_it_fills(files):
    rows = "\tRobin", "\tcar", "\tsong", "Reed Warbler\tby the hide", "Reed Warbler\t?", "NA\tReed Warbler"
    assert starts(files, REED, raven("Species\tAnnotation", *rows)) == {"Acrocephalus scirpaceus": [2, 3, 5]}


@pytest.mark.parametrize("manifest", [REED, "path\nx/a.wav\n"])
@pytest.mark.parametrize(
    "row",
    ["Blackbird\tAcrocephalus scirpaceus", "gate\tAcrocephalus scirpaceus", "Reed Warbler\tTurdus merula"],
)
def test_a_raven_row_with_one_column_corrected_is_refused(files, manifest, row):
    table = raven("Common Name\tScientific Name", "Eurasian Reed Warbler\tAcrocephalus scirpaceus", row)
    with pytest.raises(UsageError, match="line 3: one column says"):
        starts(files, manifest, table)


def test_labels_that_are_no_species_do_not_become_one(files):
    table = raven("Annotation", "Parus palustris", "Marsh Tit song", "car", "?", "not Marsh Tit", "Avis nova")
    assert starts(files, "path\nx/a.wav\n", table) == {"Poecile palustris": [0, 1], "Avis nova": [5]}


def test_a_label_past_the_end_is_refused(files, tmp_path):
    sources = files({"m.csv": REED, "x/a.txt": "1\t3.1\t\n"})
    soundfile.write(tmp_path / "x/a.wav", np.zeros(24000), 8000)
    assert read_sources(sources)[0].spans == ((1, 3.1),)
    (tmp_path / "x/a.txt").write_text("1\t2\t\n2.5\t9\t\n")
    with pytest.raises(UsageError, match="line 2: the label ends at 9 s, past the end"):
        read_sources(sources)


def test_birdnet_analyzers_folders_keep_their_meaning(files, tmp_path):
    folders = ["-Parus major_Great Tit", "Background", "Dog_Dog", "NOISE", "Avis una_One,Avis altera_Two"]
    files({f"f/{name}/a.wav": "" for name in folders})
    assert [(one.species, one.not_species, one.label) for one in read_sources([tmp_path / "f"])] == [
        ("", "Parus major", ""),
        ("Avis una", "", ""),
        ("Avis altera", "", ""),
        ("", ANY_SPECIES, "Background"),
        ("", "", "Dog_Dog"),
        ("", "", "NOISE"),
    ]
    for labelled in (True, False):
        (one,) = read_sources([tmp_path / "f" / folders[0]], labelled=labelled)
        assert (one.species, one.not_species, one.label) == ("", "Parus major", "")


@pytest.mark.parametrize("name", ["Parus major?", "unknown", "cf. Parus major"])
def test_a_species_in_doubt_is_refused(files, name):
    with pytest.raises(UsageError, match="is no sure species"):
        read_sources(files({"m.csv": f"path,species\nx/a.wav,{name}\n"}))


@pytest.mark.parametrize(
    "line", ["{};{};{}", "{},{},{}", '"{}"\t"{}"\t"{}"', "{}E+00\t{}E+00\t{}", "{} {} {}"]
)
def test_audacity_labels_are_read_as_a_spreadsheet_saves_them(files, line):
    table = "\n".join(line.format(*row) for row in ((1.25, 3.5, "Reed Warbler"), (4.5, 5.75, "Robin")))
    assert starts(files, REED, table) == {"Acrocephalus scirpaceus": [1.25]}


def test_labels_with_commas_in_both_roles_are_refused_and_notes_are_no_labels(files):
    with pytest.raises(UsageError, match="line 1"):
        starts(files, REED, "1,25,3,5,Reed Warbler\n")
    assert starts(files, REED, "By the hide\n46.5, 6.0\nWindy\n") == {"Acrocephalus scirpaceus": []}


def test_a_verdict_in_a_raven_table_holds_for_its_whole_bout(files):
    verdicts = "a\t", "a\twrong", "b\t", "c\tright", "d\t?", "e\tParus major", "e\t"
    table = raven("Scientific Name\tId\tVerdict", *(f"Acrocephalus scirpaceus\t{one}" for one in verdicts))
    assert starts(files, "path\nx/a.wav\n", table) == {
        "Acrocephalus scirpaceus": [2, 3],
        "Parus major": [5, 6],
    }

"""Make a domain's LMDB from class folders, a flat folder, a list or features; or a data set's LMDBs."""

from collections import Counter

from ...data_prep.datasets.compcars import PAPER_COUNTS
from ...data_prep.datasets.readers import READERS
from ...data_prep.features import is_feature_file, read_features
from ...data_prep.image_sets import FeatureFile
from ...data_prep.prepare import PAPER_SIZE, find_samples, prepare
from ...data_prep.support.atomic import atomic_write, require_new
from ...data_prep.support.errors import InputError
from ...prototxt.paper import DATASETS
from .arguments import Arguments, Parser


def add_arguments(parser: Parser) -> None:
    parser.path("input", "INPUT", "a folder, a list or features; with --dataset, also an archive")
    parser.path("--out", "DIR", "the folder to create", required=True)
    parser.add_argument("--dataset", choices=DATASETS, help="make an LMDB for each of its domains")
    parser.count("--size", f"stretch images to N x N (default: {PAPER_SIZE})")
    parser.path("--root", "DIR", "where a list's paths start (default: its folder, or this one)")
    parser.switch("--unlabelled", "take every image, and no labels")
    parser.skip_bad()


def prepare_dataset(given: Arguments, size: int) -> None:
    if given.root or given.unlabelled:
        raise InputError("--root and --unlabelled do not go with --dataset.")
    domains = READERS[given.dataset](given.input)
    with atomic_write(given.out) as draft:
        require_new(given.out)
        made = {name: prepare(x, draft / name, size, given.skip_bad) for name, x in domains.items()}
    for name, domain in made.items():
        print(f"{given.out / name}: {domain} (the paper has {DATASETS[given.dataset].sizes[name]})")
    if given.dataset == "compcars":
        found = [Counter(x.classes[label] for label in x.labels) for x in domains.values()]
        print(f"{'make':16}{'web':>6}{'paper':>7}{'surveillance':>14}{'paper':>7}")
        for make, (web, surveillance) in PAPER_COUNTS.items():
            print(f"{make:16}{found[0][make]:6}{web:7}{found[1][make]:14}{surveillance:7}")


def run(given: Arguments) -> None:
    size, labelled = given.size or PAPER_SIZE, not given.unlabelled
    if given.dataset:
        prepare_dataset(given, size)
    elif is_feature_file(given.input, given.root):
        if given.root or given.size:
            raise InputError(f"--root and --size are for images, and {given.input} has features.")
        features = FeatureFile(read_features(given.input, labelled, given.skip_bad))
        with atomic_write(given.out) as draft:
            require_new(given.out)
            features.write(draft)
        print(f"{given.out}: {features.domain}")
    else:
        samples = find_samples(given.input, given.root, labelled, given.skip_bad)
        print(f"{given.out}: {prepare(samples, given.out, size, given.skip_bad)}")

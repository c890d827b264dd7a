import pytest
import yaml

from orchestrator.study.fields import build
from orchestrator.study.layers import TextLoader
from trainables import InputError
from trainables.vqa.data.items import Filter, select

TABLE = """image,question,answer,Question Type,site,split
a.png,1,yes,"ABN, PLANE",1,train
a.png,2,axial,PLANE,2,train
a.png,3,no,SIZE,2,train
a.png,4,big,,1,train
a.png,5,red,COLOR,1,test
"""


@pytest.fixture
def chosen(write, read):
    write("a.png")
    write("t.csv", TABLE)

    def chosen(text):
        filters = [build(Filter, typed) for typed in yaml.load(text, TextLoader)]
        return "".join(
            item.question for item in select(filters, {"own": read(file="t.csv")}, "train")
        )

    return chosen


@pytest.mark.parametrize(
    ("filters", "questions"),
    [
        ("[{dataset: own}]", "1234"),
        ("[{where: {question_type: [plane, Size]}}]", "123"),
        ("[{where: {Question Type: PLANE, site: 2}}]", "2"),
        ("[{where: {question_type: PLANE}, unless: {question_type: ABN}}]", "2"),
        ("[{unless: {question_type: ABN, site: [2]}}]", "4"),
        ("[{where: {answer: [yes, no]}}]", "13"),
        ("[{where: {answer: true}}]", "1"),
        ("[{where: {answer_type: OPEN}}]", "24"),
        ("[{where: {question_type: COLOR}}]", ""),
        ("[{where: {site: 2}}, {where: {question_type: PLANE}}]", "231"),
    ],
)
def test_selection(chosen, filters, questions):
    assert chosen(filters) == questions


@pytest.mark.parametrize(
    ("filters", "message"),
    [
        ("[{dataset: onw}]", "Did you mean 'own'"),
        ("[{where: {question_typ: ABN}}]", "no field 'question_typ'. Did you mean 'question_type'"),
        ("[{unless: {question_type: COLOUR}}]", "question_type 'COLOUR'. Did you mean 'color'"),
    ],
)
def test_a_typo_names_the_nearest(chosen, filters, message):
    with pytest.raises(InputError, match=message):
        chosen(filters)

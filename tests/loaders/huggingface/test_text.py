"""Tokenizers and chat templates against transformers' own."""

import json
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors
from transformers import AutoTokenizer

import toyfast
from tests.loaders.huggingface import saved
from tests.loaders.huggingface.saved import TEMPLATE, TEXTS
from toyfast.engine import as_tokenizer
from toyfast.errors import InputError
from toyfast.loaders import load_parts

QUESTION = [{"role": "system", "content": "Be <brief> & é"}, {"role": "user", "content": "The cat?"}]
ANSWER = [{"role": "assistant", "content": "On the mat."}]


def assert_same_text(ours, theirs):
    ids = theirs(TEXTS)["input_ids"]
    assert ours.encode_prompts(TEXTS) == ids
    assert ours.encode_responses(TEXTS) == theirs(TEXTS, add_special_tokens=False)["input_ids"]
    assert ours.decode(ids) == [theirs.decode(row) for row in ids]


def joined(judge, prompts, responses):
    return [[*first, *second] for first, second in zip(*judge.encode(prompts, responses), strict=True)]


def adding_bos():
    backend = saved.byte_pairs()
    backend.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 1)])
    return backend


@pytest.mark.parametrize(
    ("family", "options"),
    [
        *((family, {}) for family in ["gpt2", "gpt_neox", "qwen2", "qwen3", *saved.ENCODERS]),
        ("gpt2", {"add_bos_token": True, "add_prefix_space": True, "additional_special_tokens": ["mat"]}),
        ("gpt2", {"split_special_tokens": True, "clean_up_tokenization_spaces": True}),
        ("llama", {"tokenizer_class": "GPT2TokenizerFast", "eos_token": "</s>", "add_eos_token": True}),
        (
            "bert",
            {"do_lower_case": False, "tokenize_chinese_chars": False, "clean_up_tokenization_spaces": True},
        ),
        ("bert", {"strip_accents": False}),
    ],
)
def test_text_is_as_in_transformers_with_and_without_tokenizer_json(tmp_path, family, options):
    saved.save(tmp_path, family, judge=True)
    saved.write_vocabulary(tmp_path, family)
    saved.edit(tmp_path / "tokenizer_config.json", **options)
    (tmp_path / "added_tokens.json").write_text(json.dumps({"lines": 329}))
    theirs = AutoTokenizer.from_pretrained(tmp_path)
    assert_same_text(load_parts(tmp_path).tokenizer, theirs)
    assert_same_text(as_tokenizer(theirs), theirs)
    theirs.save_pretrained(tmp_path)
    assert_same_text(load_parts(tmp_path).tokenizer, AutoTokenizer.from_pretrained(tmp_path))


@pytest.mark.parametrize("options", [{}, {"legacy": True}, {"add_prefix_space": False}])
def test_a_sentencepiece_vocabulary_is_as_in_transformers(tmp_path, options):
    saved.save(tmp_path, "llama")
    tokens = [
        "<unk>",
        "<s>",
        "</s>",
        *(f"<0x{byte:02X}>" for byte in range(256)),
        *"▁cathex",
        "▁c",
        "at",
        "▁cat",
    ]
    merges = [("▁", "c"), ("a", "t"), ("▁c", "at")]
    backend = Tokenizer(
        models.BPE({token: id for id, token in enumerate(tokens)}, merges, byte_fallback=True)
    )
    backend.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    backend.post_processor = adding_bos().post_processor
    backend.save(str(tmp_path / "tokenizer.json"))
    saved.edit(tmp_path / "tokenizer_config.json", tokenizer_class="LlamaTokenizer", **options)
    assert_same_text(load_parts(tmp_path).tokenizer, AutoTokenizer.from_pretrained(tmp_path))


@pytest.mark.parametrize("named", ["GPT2Tokenizer", "PreTrainedTokenizerFast"])
def test_the_named_class_decides_whether_the_saved_steps_count(tmp_path, named):
    saved.save(tmp_path, "llama")
    backend = saved.byte_pairs()
    backend.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Digits(True), backend.pre_tokenizer])
    backend.save(str(tmp_path / "tokenizer.json"))
    saved.edit(tmp_path / "tokenizer_config.json", tokenizer_class=named)
    assert_same_text(load_parts(tmp_path).tokenizer, AutoTokenizer.from_pretrained(tmp_path))


def test_saved_truncation_and_padding_are_turned_off(tmp_path):
    saved.save(tmp_path, "llama")
    backend = saved.byte_pairs()
    expected = [backend.encode(text).ids for text in TEXTS]
    backend.enable_truncation(3)
    backend.enable_padding(length=90)
    backend.save(str(tmp_path / "tokenizer.json"))
    assert toyfast.load_lm(tmp_path).encode(TEXTS) == expected


@pytest.mark.parametrize("family", saved.ENCODERS)
def test_a_text_pair_has_the_ids_types_and_positions_of_transformers(tmp_path, family):
    module = saved.save(tmp_path, family, judge=True)
    saved.write_vocabulary(tmp_path, family)
    theirs, judge = AutoTokenizer.from_pretrained(tmp_path), toyfast.load_judge(tmp_path)
    prompts, responses = [*TEXTS, "", "the cat"], [*TEXTS[::-1], "the cat", ""]
    inputs = list(map(theirs, prompts, responses))
    assert joined(judge, prompts, responses) == [row["input_ids"] for row in inputs]
    expected = [saved.logits(module, row["input_ids"], **row)[0] for row in inputs]
    np.testing.assert_allclose(judge.score(prompts, responses), expected, atol=1e-4)
    assert judge([QUESTION[1:]], [ANSWER]) == judge(["The cat?"], ["On the mat."])


def test_roberta_refuses_padding_inside_a_text(tmp_path):
    saved.save(tmp_path, "roberta", judge=True)
    saved.write_vocabulary(tmp_path, "roberta")
    with pytest.raises(InputError, match="response 1 holds a stray token 1"):
        toyfast.load_judge(tmp_path).score(["the cat"] * 2, ["the mat", "the <pad> mat"])


def test_a_tokenizer_that_hands_over_no_token_types_leaves_them_zero(tmp_path):
    module = saved.save(tmp_path, "bert", judge=True)
    saved.write_vocabulary(tmp_path, "bert")
    saved.edit(tmp_path / "tokenizer_config.json", tokenizer_class="DistilBertTokenizer")
    inputs = AutoTokenizer.from_pretrained(tmp_path)("the cat", "the mat")
    expected = saved.logits(module, inputs["input_ids"], **inputs)
    np.testing.assert_allclose(
        toyfast.load_judge(tmp_path).score(["the cat"], ["the mat"]), expected, atol=1e-4
    )


@pytest.fixture
def chat(tmp_path):
    """A language model's folder, and transformers' tokenizer for it."""
    saved.save(tmp_path / "lm", "llama")
    return tmp_path / "lm", saved.write_tokenizer(tmp_path / "lm", adding_bos(), chat_template=TEMPLATE)


def chat_ids(tokenizer, messages, **options):
    return tokenizer.apply_chat_template(messages, **options)["input_ids"]


def test_a_template_that_writes_bos_gets_no_second_one(chat):
    folder, theirs = chat
    lm = toyfast.load_lm(folder)
    opening, unfinished = lm.encode([QUESTION, QUESTION + ANSWER])
    assert opening == chat_ids(theirs, QUESTION, add_generation_prompt=True)
    assert opening.count(theirs.bos_token_id) == 1
    assert unfinished == chat_ids(theirs, QUESTION + ANSWER, continue_final_message=True)
    assert lm.tokenizer.decode(lm.tokenizer.encode_responses([ANSWER])) == ["On the mat.</s>"]


def test_the_template_file_is_preferred_to_the_configured_one(chat):
    folder, theirs = chat
    saved.edit(folder / "tokenizer_config.json", chat_template=[{"name": "default", "template": "cat"}])
    assert toyfast.load_lm(folder).encode([QUESTION]) == [
        chat_ids(theirs, QUESTION, add_generation_prompt=True)
    ]
    (folder / "chat_template.jinja").unlink()
    assert toyfast.load_lm(folder).encode([QUESTION]) == [theirs.encode("cat", add_special_tokens=False)]


def test_templates_have_what_transformers_offers_them(chat):
    folder, theirs = chat
    theirs.chat_template = (
        "{% for m in messages %}\r\n  {% generation %}{{ m | tojson }}{% endgeneration %}"
        "{% break %}{% endfor %}"
        "{% if tools is not none %}tools{% endif %}{{ strftime_now('%Y') | length }}"
    )
    theirs.save_pretrained(folder)
    assert toyfast.load_lm(folder).encode([QUESTION]) == [chat_ids(theirs, QUESTION)]


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{{ raise_exception('roles must alternate') }}", "roles must alternate"),
        ("{{ messages.__class__.__mro__ }}", "unsafe"),
        ("{{ messages.pop() }}", "unsafe"),
        ("{% if %}", "not valid"),
    ],
)
def test_a_failing_template_names_the_row(chat, template, message):
    (chat[0] / "chat_template.jinja").write_text(template)
    with pytest.raises(InputError, match=f" 1: the chat template .*{message}"):
        toyfast.load_lm(chat[0]).encode(["the cat", QUESTION])


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (QUESTION[0], "wrap it in a list"),
        ([{"text": "cat"}], "role and content"),
        (["the", "cat"], "list of str"),
        ("half \ud83d", "Unicode"),
    ],
)
def test_a_malformed_row_is_named(chat, row, message):
    with pytest.raises(InputError, match=f" 2: .*{message}"):
        toyfast.load_lm(chat[0]).generate(["cat", [5], row], 1)


def test_an_empty_prompt_starts_from_bos_or_is_named(tmp_path):
    saved.save(tmp_path, "llama")
    theirs = saved.write_tokenizer(tmp_path)
    assert toyfast.load_lm(tmp_path).encode(["", [7]]) == [[theirs.bos_token_id], [7]]
    saved.edit(tmp_path / "tokenizer_config.json", bos_token=None)
    with pytest.raises(InputError, match=" 1 is empty"):
        toyfast.load_lm(tmp_path).generate(["cat", ""], 1)


def test_spare_ids_decode_to_nothing_and_half_a_character_to_a_replacement(chat):
    lm, spare = toyfast.load_lm(chat[0]), saved.VOCAB - 1
    cat, snowman = lm.tokenizer.encode_responses(["cat", "☃"])
    assert lm.tokenizer.decode([[spare, *cat, spare], snowman[:2]]) == ["cat", "\ufffd"]
    assert len(lm.generate([[spare]], 3, stop=()).tokens[0]) == 3


def test_a_chat_judge_reads_strings_as_one_turn_each(tmp_path):
    module = saved.save(tmp_path, "llama", judge=True, pad_token_id=3)
    theirs = saved.write_tokenizer(tmp_path, adding_bos(), chat_template=TEMPLATE)
    judge = toyfast.load_judge(tmp_path)
    ids = chat_ids(theirs, QUESTION[1:] + ANSWER)
    prompts, responses = ["The cat?", QUESTION[1:], "The cat?"], ["On the mat.", ANSWER, ANSWER]
    assert joined(judge, prompts, responses) == [ids] * 3
    rewards = judge(prompts=prompts, completions=responses, completion_ids=[[1]] * 3, trainer_state=None)
    assert rewards == pytest.approx([saved.logits(module, ids)[0]] * 3, abs=1e-4)
    assert type(rewards[0]) is float and judge.__name__ == "judge"
    plain = toyfast.load_judge(tmp_path, chat_template=False)
    assert joined(plain, ["The c"], ["at"]) == [theirs.encode("The cat")]


@pytest.mark.parametrize("template", [None, TEMPLATE])
def test_text_is_read_where_transformers_reads_it_and_ids_at_their_last_token(tmp_path, template):
    module = saved.save(tmp_path, "llama", judge=True, pad_token_id=2)
    theirs = saved.write_tokenizer(tmp_path, chat_template=template, pad_token="</s>")
    prompt, response = "The cat</s>", "the</s> mat</s>"
    turns = [{"role": "user", "content": prompt}, {"role": "assistant", "content": response}]
    ids = chat_ids(theirs, turns) if template else theirs.encode(prompt + response)
    before_the_end = saved.logits(module, ids)
    module.config.pad_token_id = None
    at_the_end = saved.logits(module, ids)
    assert abs(at_the_end - before_the_end) > 0.01

    judge = toyfast.load_judge(tmp_path)
    np.testing.assert_allclose(judge.score([prompt], [response]), before_the_end, atol=1e-4)
    np.testing.assert_allclose(judge.score([ids], [[]]), at_the_end, atol=1e-4)
    appending = toyfast.load_judge(tmp_path, append_eos=True)
    assert joined(appending, [prompt], [response]) == [ids]
    assert joined(appending, [prompt], ["mat"])[0][-1] == theirs.eos_token_id


@pytest.mark.parametrize("family", ["gpt2", "bert", "roberta"])
def test_a_judge_takes_any_mix_of_text_and_ids(tmp_path, family):
    saved.save(tmp_path, family, judge=True)
    saved.write_vocabulary(tmp_path, family)
    judge, prompt, response = toyfast.load_judge(tmp_path), "The cat", " is here"
    (prompt_ids,), (response_ids,) = judge.encode([prompt], [response])
    scores = judge.score([prompt, prompt_ids] * 2, [response, response, np.array(response_ids), response_ids])
    assert len(set(scores)) == 1
    assert judge.score([prompt], [[]]) == judge.score([prompt], [""])
    with pytest.raises(InputError, match=r" 1\b.*12[68]"):
        judge.score([prompt] * 2, [response, response * 100])


@pytest.mark.parametrize("family", ["llama", "bert"])
def test_a_judge_outlives_its_folder_and_survives_saving_and_pickling(tmp_path, family):
    source = tmp_path / "source"
    saved.save(source, family, judge=True, num_labels=2, pad_token_id=2)
    if family == "bert":
        saved.write_vocabulary(source, family)
    else:
        saved.write_tokenizer(source, chat_template=TEMPLATE)
    expected = toyfast.load_judge(source, label=1)(TEXTS, TEXTS[::-1])
    judge = toyfast.load_judge(source, label="LABEL_1")
    shutil.rmtree(source)
    judge.save(tmp_path / "native")
    for copy in (judge, toyfast.load_judge(tmp_path / "native"), pickle.loads(pickle.dumps(judge))):
        assert copy(TEXTS, TEXTS[::-1]) == expected


def test_a_language_model_outlives_its_folder_and_survives_saving_and_pickling(chat, tmp_path):
    expected = toyfast.load_lm(chat[0]).generate([QUESTION, "cat"], 5).texts
    lm = toyfast.load_lm(chat[0])
    shutil.rmtree(chat[0])
    lm.save(tmp_path / "native")
    for copy in (lm, toyfast.load_lm(tmp_path / "native"), pickle.loads(pickle.dumps(lm))):
        assert copy.generate([QUESTION, "cat"], 5).texts == expected


def test_a_folder_without_a_tokenizer_works_on_ids_and_a_broken_one_is_named(tmp_path):
    saved.save(tmp_path, "gpt2")
    with pytest.raises(InputError, match="no tokenizer"):
        toyfast.load_lm(tmp_path).generate(["cat"], 1)
    (tmp_path / "tokenizer.json").write_text('{"model": ')
    with pytest.raises(InputError, match=r"tokenizer\.json: not a usable tokenizer"):
        toyfast.load_lm(tmp_path).generate(["cat"], 1)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("merges.txt", "", "the file is empty"),
        ("chat_template.jinja", "", "the file is empty"),
        ("tokenizer.json", "version https://git-lfs.github.com/spec/v1\n", "run git lfs pull"),
        ("vocab.json", '{"cat": "7"}', "expected cat to be a whole number"),
    ],
)
def test_a_tokenizer_file_that_did_not_arrive_whole_is_named(tmp_path, name, text, message):
    saved.save(tmp_path, "gpt2")
    saved.write_vocabulary(tmp_path, "gpt2")
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=f"{name}: .*{message}"):
        toyfast.load_lm(tmp_path).generate(["cat"], 1)


def test_chatting_imports_neither_torch_nor_transformers(chat):
    script = (
        f"import sys, toyfast; toyfast.load_lm(sys.argv[1]).generate([{QUESTION!a}], 2).texts;"
        "assert not {'torch', 'transformers', 'huggingface_hub'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script, chat[0]], check=True)


@pytest.mark.parametrize("line_end", [b"\r\n", b"\r", b" \n"])
@pytest.mark.parametrize(("family", "name"), [("bert", "vocab.txt"), ("gpt2", "merges.txt")])
def test_a_vocabulary_saved_by_an_editor_gives_the_same_ids(tmp_path, family, name, line_end):
    saved.save(tmp_path, family, judge=True)
    saved.write_vocabulary(tmp_path, family)
    expected = toyfast.load_judge(tmp_path).encode(TEXTS, TEXTS)
    (tmp_path / name).write_bytes(b"\xef\xbb\xbf" + (tmp_path / name).read_bytes().replace(b"\n", line_end))
    assert toyfast.load_judge(tmp_path).encode(TEXTS, TEXTS) == expected

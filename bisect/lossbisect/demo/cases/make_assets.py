"""Rebuild models/ and data/: tiny checkpoints, briefly pretrained on a synthetic language."""

import copy
import json
import random
from pathlib import Path

import torch
import transformers as tf
from tokenizers import Tokenizer, models, pre_tokenizers

WORDS = [c + v for c in "bdgklmnprst" for v in "aeiou"]
SPECIAL = ["<pad>", "<eos>", "<unk>", "<file_sep>", "<image>", "<video>", "<vs>", "<ve>"]
VOCAB = {w: i for i, w in enumerate(SPECIAL + WORDS)}
SHAPE = {
    "vocab_size": 64,
    "hidden_size": 48,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 3,
    "num_key_value_heads": 3,
    "max_position_embeddings": 256,
    "initializer_range": 0.08,
    "tie_word_embeddings": False,
    "pad_token_id": 0,
    "eos_token_id": 1,
    "bos_token_id": None,
}
rng = random.Random(0)
# Each word has two possible successors (best loss ln 2). The fine-tuning dialect changes half of them.
GENERAL = {w: rng.sample(WORDS, 2) for w in WORDS}
DIALECT = {w: rng.sample(WORDS, 2) if i % 2 else GENERAL[w] for i, w in enumerate(WORDS)}


def walk(grammar, n, after=None):
    words = [after or rng.choice(WORDS)]
    for _ in range(n):
        words.append(rng.choice(grammar[words[-1]]))
    return words[1:]


def pretrain(model):
    optimizer = torch.optim.AdamW(model.parameters(), 3e-3)
    for _ in range(150):
        rows = [[w if rng.random() > 0.1 else rng.choice(WORDS) for w in walk(GENERAL, 24)] for _ in range(16)]
        ids = torch.tensor([[VOCAB[w] for w in row] for row in rows])
        model(input_ids=ids, labels=ids).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    return model.requires_grad_(False)


def save(model, name):
    backend = Tokenizer(models.WordLevel(VOCAB, unk_token="<unk>"))
    backend.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tf.PreTrainedTokenizerFast(
        tokenizer_object=backend,
        pad_token="<pad>",
        eos_token="<eos>",
        unk_token="<unk>",
        model_input_names=["input_ids", "attention_mask"],
    ).save_pretrained(f"models/{name}")
    model.to(torch.bfloat16).save_pretrained(f"models/{name}")


def write(name, rows):
    Path("data").mkdir(exist_ok=True)
    Path("data", name).write_text("".join(json.dumps(row) + "\n" for row in rows))


def pair(low, high):
    prompt = walk(DIALECT, rng.randint(low, high))
    return {"prompt": " ".join(prompt), "response": " ".join(walk(DIALECT, rng.randint(10, 14), prompt[-1]))}


torch.manual_seed(0)
base = pretrain(tf.LlamaForCausalLM(tf.LlamaConfig(**SHAPE)))
save(copy.deepcopy(base), "tiny-llama")

# Like many models pretrained in bf16, this one has a residual stream beyond fp16's range. RMSNorm
# removes the scale, so it computes the same function, and every weight still fits in fp16.
model = copy.deepcopy(base)
for name, p in model.named_parameters():
    if any(key in name for key in ("embed_tokens", "o_proj", "down_proj")):
        p.mul_(2**16)
save(model, "tiny-llama-v2")

# Real models have "massive activation" neurons that fire on a few delimiter tokens. This one
# fires on <file_sep> only, reaching about 2e5: fine in bf16, inf in fp16.
model = copy.deepcopy(base)
embed, layer = model.model.embed_tokens.weight, model.model.layers[0]
embed[:, 0] = 0
layer.self_attn.o_proj.weight[0] = 0
embed[VOCAB["<file_sep>"], 0] = 8
layer.mlp.gate_proj.weight[0, 0] = layer.mlp.up_proj.weight[0, 0] = 64
save(model, "tiny-coder")

# Large query/key biases, as in Qwen2 checkpoints, shift all attention scores of a head by about -36.
# Softmax ignores the shift.
model = pretrain(tf.Qwen2ForCausalLM(tf.Qwen2Config(**SHAPE)))
attention = model.model.layers[0].self_attn
attention.q_proj.weight[7] = attention.k_proj.weight[7] = 0
attention.q_proj.bias[7], attention.k_proj.bias[7] = 12, -12
save(model, "tiny-qwen")

config = tf.Qwen2_5_VLConfig(
    text_config=dict(SHAPE, rope_parameters={"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 3, 3]}),
    vision_config={
        "depth": 1,
        "hidden_size": 16,
        "intermediate_size": 32,
        "num_heads": 2,
        "out_hidden_size": 48,
        "patch_size": 2,
        "temporal_patch_size": 1,
        "spatial_merge_size": 2,
        "window_size": 8,
        "fullatt_block_indexes": [0],
    },
    image_token_id=4,
    video_token_id=5,
    vision_start_token_id=6,
    vision_end_token_id=7,
    tie_word_embeddings=False,
)
save(pretrain(tf.Qwen2_5_VLForConditionalGeneration(config)), "tiny-qwen-vl")

write("chat.jsonl", [pair(3, 12) for _ in range(320)])
write("long_context.jsonl", [pair(34, 44) for _ in range(160)])
code = [walk(DIALECT, 16) for _ in range(1280)]
code[525][5] = "<file_sep>"
write("code.jsonl", [{"text": " ".join(words)} for words in code])
prompts = [walk(DIALECT, 5) for _ in range(320)]
write(
    "preferences.jsonl",
    [
        {
            "prompt": " ".join(p),
            "chosen": " " + " ".join(walk(DIALECT, 10, p[-1])),
            "rejected": " " + " ".join(walk(GENERAL, 10, p[-1])),
        }
        for p in prompts
    ],
)

table = []
for _ in range(512):
    x = [rng.gauss(0, 1) for _ in range(6)]
    table.append([f"{v:.2f}" for v in [*x, x[0] * x[1] + 2 * x[2] - abs(x[3]) + rng.gauss(0, 0.3)]])
for name in ("sensors.csv", "sensors_raw.csv"):
    Path("data", name).write_text("\n".join(",".join(row) for row in [[*list("abcdef"), "target"], *table]) + "\n")
    table[301][2] = ""  # the raw export has one missing reading

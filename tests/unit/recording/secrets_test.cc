#include "recording/secrets/secrets.h"

#include <gtest/gtest.h>

#include <array>
#include <random>

#include "recording/secrets/keyed_hash.h"
#include "recording/secrets/source_text.h"

namespace whoholds::recording {
namespace {

using Words = std::vector<std::string>;

bool IsOnTestDisk(const std::string& path) {
  return path == "/srv" || path == "/srv/607a30d783dfa663" || path == "horses" ||
         path == "/bin/frobnicate";
}

std::string Shown(Words command) {
  std::string text;
  for (const std::string& word : MaskCommand(std::move(command), IsOnTestDisk)) text += word + " ";
  text.pop_back();
  return text;
}

std::string Shown(Language language, std::string_view text, size_t line = 1) {
  return SourceText(text, language).MaskedLine(line, IsOnTestDisk);
}

TEST(Secrets, KeysThatAreNamesStay) {
  for (const char* key : {"model.layers.10.self_attn.q_proj.weight",
                          "Wav2Vec2ForSequenceClassification",
                          "Qwen2VLForConditionalGeneration",
                          "Meta-Llama-3-8B-Instruct-Q4_K_M",
                          "token",
                          "eos_token",
                          "CUDA_VISIBLE_DEVICES",
                          "layer1_block2_conv3x3_bn1",
                          "ConvTranspose2dBackward0",
                          "cuda:0",
                          "_forward_pre_hooks",
                          "exp_avg_sq",
                          "h.0.mlp.c_fc.bias",
                          "LSTMCell",
                          "w0",
                          "12",
                          "",
                          "thumbnails",
                          "shard-3",
                          "photos/horse_0012.jpg",
                          "params/dense/kernel"}) {
    EXPECT_TRUE(IsHarmlessKey(key)) << key;
  }
}

TEST(Secrets, OtherKeysDoNot) {
  for (const char* key :
       {"4111111111111111", "4111 1111 1111 1111", "4111-1111-1111-1111", "card_4111111111111111",
        "123-45-6789", "482913", "alice@example.com", "hunter2", "MADEUP2horse", "MADEUPhorse",
        "plum-orchard", "Test123!", "correcthorsebatterystaple", "sk-proj-a3f9c2d1e8",
        "3f2504e0-4f89-11d3-9a0c-0305e82c3301", "https://h.test/f?sig=abc", "Jane Doe",
        "test-key-123"}) {
    EXPECT_FALSE(IsHarmlessKey(key)) << key;
  }
}

TEST(Secrets, RandomTokensAreNeverHarmless) {
  const std::string lower = "abcdefghijklmnopqrstuvwxyz";
  const std::string upper = "ABCDEFGHIJKLMNOPQRSTUVWXYZ";
  std::mt19937 random(1);
  for (const std::string& alphabet :
       {std::string("0123456789abcdef"), lower, lower + upper, upper + "234567",
        lower + upper + "0123456789-_", lower + upper + "0123456789+/"}) {
    for (int round = 0; round < 1000; ++round) {
      std::string token(32, ' ');
      for (char& c : token) c = alphabet[random() % alphabet.size()];
      EXPECT_FALSE(IsHarmlessKey(token)) << token;
      EXPECT_EQ(Shown({"x", "--flag", token}).find(token.substr(2, 8)), std::string::npos) << token;
    }
  }
}

TEST(Secrets, OrdinaryCommandsStay) {
  for (const Words& command : std::vector<Words>{
           {"python", "-u", "-X", "dev", "finetune_horses.py", "--lr", "3e-4", "--seed=20240115"},
           {"python3.12", "-m", "stable.saddle", "--max-tokens", "512", "--use-auth-token", "--x"},
           {"serve", "meta-llama/Llama-3.1-8B-Instruct", "--model", "acme/helper7b", "gpt2"},
           {"mytool", "--device", "cuda:0", "--optim", "adamw", "--gpus=0,1,2,3,4,5,6,7,8,9", ""},
           {"env", "OMP_NUM_THREADS=4", "a", "+model.depth=12", "--size", "1073741824", "-j16"},
           {"x", "horses", "/srv/607a30d783dfa663", "-I/srv", "--output_dir", "runs/gallop", "--"},
           {"python", "-c", "from multiprocessing.resource_tracker import main;main(5)"},
           {"sh", "-ec", "cd horses && python \"$0\" $HOME 2>&1 | cat -n"}}) {
    EXPECT_EQ(MaskCommand(command, IsOnTestDisk), command);
  }
}

TEST(Secrets, UnknownWordsOfACommandAreMasked) {
  EXPECT_EQ(Shown({"env", "ANY=horse", "x", "--any", "horse", "--any=horse", "horse", "-phorse"}),
            "env ANY=*** x --any *** --any=*** *** -p***");
  EXPECT_EQ(
      Shown({"x", "-u", "bob:horse", "Server=x;Pwd=horse", "pg://u:a/horse@db", "/srv/horse"}),
      "x -u *** Server=*** pg://*** /srv/***");
  EXPECT_EQ(Shown({"x", "4111111111111111", "--card=4111-1111-1111-1111", "--MADEUP9horse"}),
            "x *** --card=*** ***");
  EXPECT_EQ(Shown({"db: alice horse"}), "db: *** ***");
}

TEST(Secrets, ANameCanBetrayAValueThatLooksHarmless) {
  EXPECT_EQ(Shown({"x", "--pin", "1234", "DB_PASS=test", "--password", "-abc"}),
            "x --pin *** DB_PASS=*** --password ***");
  EXPECT_EQ(Shown(Language::kPython, R"(e["HF_TOKEN"] = "test"; api_key: str = b"1"; pin = 1234)"),
            R"(e["HF_TOKEN"] = "***"; api_key: str = b"***"; pin = ***)");
}

TEST(Secrets, AreMaskedInsideAScript) {
  EXPECT_EQ(Shown({"sh", "-c", "A=horse run --any 'b horse' -H \"Cookie: d\"; echo hor\\ se"}),
            "sh -c A=*** run --any *** -H ***; echo ***");
  EXPECT_EQ(Shown({"bash", "-lc", "python -c 'gallop(\"horse\", 1)'"}),
            "bash -lc python -c 'gallop(\"***\", 1)'");
  EXPECT_EQ(Shown({"python", "run.py", "-c", "a horse"}), "python run.py -c ***");
}

TEST(Secrets, OrdinaryLinesStay) {
  for (const char* line :
       {R"(state = torch.load("horse.pt", map_location="cpu")["saddle_weights"]  # a second copy)",
        R"(f = open(f"{root}/shard-{n:05d}.bin", 'rb'); b = b"\1" * (1 << 20) + 1_000_000)",
        R"(m = Auto.from_pretrained("acme/helper7b", dtype="bfloat16", eps=1e-5, seed=0xff))",
        R"(return {"hoofs": x, 'manes': read("horses")})"}) {
    EXPECT_EQ(Shown(Language::kPython, line), line);
  }
  const char* line = R"(auto* p = Make<float>(1'000'000ULL, 0.5f, '"', "rb");  // the buffer)";
  EXPECT_EQ(Shown(Language::kC, line), line);
}

TEST(Secrets, PythonLosesItsStringsCommentsAndLongNumbers) {
  const auto shown = [](std::string_view text, size_t line = 1) {
    return Shown(Language::kPython, text, line);
  };
  EXPECT_EQ(shown(R"(get("https://h/f?sig=horse", auth=("bob", 'a\'horse'))  # it's "horse")"),
            R"(get("https://***", auth=("***", '***'))  # ***)");
  EXPECT_EQ(shown(R"(c = {4111111111111111: x}["4111111111111111"])"), R"(c = {***: x}["***"])");
  EXPECT_EQ(shown(R"(f"horse{g("horse")!r:'>{n}}{{horse}}" + y)"),
            R"(f"***{g("***")!r:'>{n}}***" + y)");
  const char* text = "a = '''x\r\n  horse = 'b' # c\rhorse''' + f(z)\nb = 'c\\\nhorse' + y";
  EXPECT_EQ(shown(text, 2), "  ***");
  EXPECT_EQ(shown(text, 3), "***''' + f(z)");
  EXPECT_EQ(shown(text, 5), "***' + y");
  EXPECT_EQ(shown(text, 6), "");
}

TEST(Secrets, NativeSourceLosesTheSame) {
  const char* text =
      "/* it's\nhorse */ f(\"a\\\"horse\", 1'000, R\"x(horse)\"\nhorse)x\"); // "
      "horse\\\nhorse\ng();";
  EXPECT_EQ(Shown(Language::kC, text, 2), "****/ f(\"***\", 1'000, R\"x(***");
  EXPECT_EQ(Shown(Language::kC, text, 3), "***)x\"); // ***");
  EXPECT_EQ(Shown(Language::kC, text, 4), "***");
  EXPECT_EQ(Shown(Language::kC, text, 5), "g();");
  EXPECT_EQ(Shown(Language::kRust, "f::<'a>(r#\"a\"horse\"#, \"\nhorse\", '\"', g)", 2),
            "***\", '\"', g)");
}

TEST(Secrets, WhatTheEnvironmentTellsIsUsed) {
  const std::array<const char*, 4> environment = {"MY_KEY=walnuts_and_figs", "PATH=/x:/bin",
                                                  "PWD=/srv/607a30d783dfa663", nullptr};
  LearnSecrets(environment.data());
  EXPECT_FALSE(IsHarmlessKey("walnuts_and_figs"));
  EXPECT_EQ(Shown({"nice", "frobnicate", "--walnuts_and_figs", "/srv/607a30d783dfa663"}),
            "nice frobnicate --*** /srv/607a30d783dfa663");
  LearnSecrets(nullptr);
  EXPECT_TRUE(IsHarmlessKey("walnuts_and_figs"));
}

// The vectors of SipHash's paper and reference code: the key and the message count up from zero.
TEST(KeyedHash, IsSipHash) {
  const HashKey key = {0x0706050403020100, 0x0f0e0d0c0b0a0908};
  const std::string_view message("\0\1\2\3\4\5\6\7\10\11\12\13\14\15\16", 15);
  EXPECT_EQ(KeyedHash(key, ""), 0x726fdb47dd0e0e31U);
  EXPECT_EQ(KeyedHash(key, message.substr(0, 8)), 0x93f5f5799a932462U);
  EXPECT_EQ(KeyedHash(key, message), 0xa129ca6149be45e5U);
}

}  // namespace
}  // namespace whoholds::recording

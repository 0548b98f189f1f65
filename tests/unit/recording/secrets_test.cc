#include "recording/secrets/secrets.h"

#include <gtest/gtest.h>

#include <array>
#include <random>

namespace whoholds::recording {
namespace {

using Words = std::vector<std::string>;

TEST(Secrets, OrdinaryNamesAndCommandsStay) {
  for (const char* key :
       {"model.layers.10.self_attn.q_proj.weight", "Wav2Vec2ForSequenceClassification",
        "Qwen2VLForConditionalGeneration", "Meta-Llama-3-8B-Instruct-Q4_K_M", "token", "eos_token",
        "checkpoint-2024-01-15T12-00-00", "CUDA_VISIBLE_DEVICES", "layer1_block2_conv3x3_bn1",
        "ConvTranspose2dBackward0", "cuda:0"}) {
    EXPECT_FALSE(HoldsSecret(key)) << key;
  }
  const Words command = {
      "python",
      "train.py",
      "--max-tokens",
      "512",
      "--use-auth-token",
      "--tokenizer=gpt2",
      "",
      "https://example.org/a@b",
      "/hub/snapshots/607a30d783dfa663caf39e06633721c8d4cfcd7e/model.safetensors"};
  EXPECT_EQ(MaskCommand(command), command);
}

TEST(Secrets, NearlyAllRandomTokensAreSeen) {
  const std::string lower = "abcdefghijklmnopqrstuvwxyz";
  const std::string upper = "ABCDEFGHIJKLMNOPQRSTUVWXYZ";
  std::mt19937 random(1);
  for (const std::string& alphabet :
       {std::string("0123456789abcdef"), lower + upper, lower + upper + "0123456789-_"}) {
    int seen = 0;
    for (int round = 0; round < 1000; ++round) {
      std::string token(32, ' ');
      for (char& c : token) c = alphabet[random() % alphabet.size()];
      seen += HoldsSecret(token) ? 1 : 0;
    }
    EXPECT_GE(seen, 960) << alphabet;
  }
}

TEST(Secrets, AreMaskedInEveryFormOfLiteral) {
  EXPECT_EQ(MaskSourceLine(R"(get("https://h/f?token=word&x=1"))"),
            R"(get("https://h/f?token=***&x=1"))");
  EXPECT_EQ(MaskSourceLine(R"(h = "Bearer Zq8LmX3vTb7RkW2pYc9HdN4s")"), R"(h = "Bearer ***")");
  EXPECT_EQ(MaskSourceLine(R"(environ["HF_TOKEN"] = "word")"), R"(environ["HF_TOKEN"] = "***")");
  EXPECT_EQ(MaskSourceLine(R"(open(password=b"word"))"), R"(open(password=b"***"))");
  EXPECT_EQ(MaskSourceLine(R"(api_key: str = "word")"), R"(api_key: str = "***")");
}

TEST(Secrets, LeaveTheRestOfALineAlone) {
  for (const char* line : {R"(load(eos_token="</s>"))", R"(print("token: " + name, "x"))"})
    EXPECT_EQ(MaskSourceLine(line), line);
  EXPECT_EQ(MaskCommand({"sh", "-c", "TOKEN=a python train.py"})[2], "TOKEN=*** python train.py");
}

TEST(Secrets, AreMaskedInsideAScript) {
  EXPECT_EQ(MaskCommand({"sh", "-c", "cd x && TOKEN=a run --password 'b c' -H 'Cookie: d e' f"})[2],
            "cd x && TOKEN=*** run --password '***' -H 'Cookie: ***' f");
}

TEST(Secrets, SourceLosesOnlyLiterals) {
  EXPECT_EQ(MaskSourceLine("load(token=token, seed=0x9E3779B97F4A7C15, api_key='a b')"),
            "load(token=token, seed=0x9E3779B97F4A7C15, api_key='***')");
  EXPECT_EQ(MaskSourceLine(R"(get({"Authorization": "x"}, 'https://me:word@host'))"),
            R"(get({"Authorization": "***"}, 'https://me:***@host'))");
}

TEST(Secrets, ValuesOfVariablesAreKnownAnywhere) {
  const std::array<const char*, 4> environment = {"MY_KEY=plain words", "A_TOKEN=short",
                                                  "HOME=/home/somebody", nullptr};
  LearnSecrets(environment.data());
  EXPECT_EQ(MaskCommand({"-pplain words", "short", "/home/somebody"}),
            (Words{"-p***", "short", "/home/somebody"}));
  LearnSecrets(nullptr);
  EXPECT_FALSE(HoldsSecret("plain words"));
}

}  // namespace
}  // namespace whoholds::recording

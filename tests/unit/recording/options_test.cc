#include "recording/options/options.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <utility>

namespace whoholds::recording {
namespace {

using ::testing::HasSubstr;

TEST(ParseSize, ReadsSizesAsPeopleTypeThem) {
  const std::pair<const char*, uint64_t> sizes[] = {{"0", 0},
                                                    {"4096", 4096},
                                                    {"12 bytes", 12},
                                                    {"64k", 65536},
                                                    {"64K", 65536},
                                                    {"64kB", 64000},
                                                    {"1.5GB", 1500000000},
                                                    {"512 MiB", 512 << 20},
                                                    {" 8mib\r\n", 8 << 20},
                                                    {".5M", 512 << 10},
                                                    {"2Gi", uint64_t{2} << 30},
                                                    {"18446744073709551615", UINT64_MAX}};
  for (const auto& [text, bytes] : sizes) {
    std::string error;
    EXPECT_EQ(ParseSize(text, error), bytes) << text << ": " << error;
  }
}

TEST(ParseSize, SaysWhatIsWrong) {
  const std::pair<const char*, const char*> faults[] = {
      {"", "not a size"},       {"MiB", "not a size"},    {"-1", "not a size"},
      {"1e6", "not a size"},    {"1.2.3k", "not a size"}, {"8 MiBs", "not a size"},
      {"1,5GB", "comma"},       {"1.5", "add a unit"},    {"18446744073709551616", "too large"},
      {"99999PiB", "too large"}};
  for (const auto& [text, fault] : faults) {
    std::string error;
    EXPECT_EQ(ParseSize(text, error), std::nullopt) << text;
    EXPECT_THAT(error, HasSubstr(fault)) << text;
  }
}

TEST(OptionTable, DefaultsInTheHelpAreTheRealOnes) {
  for (const OptionSpec& spec : OptionTable()) {
    if (spec.fallback.empty() || spec.name == "output") continue;
    Options options;
    EXPECT_EQ(spec.parse(spec.fallback, options), "");
    EXPECT_EQ(spec.print(options), spec.print(Options{})) << spec.name;
  }
}

TEST(ApplyEnvironment, KeepsTheDefaultOfABadEntryAndAppliesTheRest) {
  const char* environment[] = {"WHOHOLDS_MIN_SIZE=1k", "WHOHOLDS_VERIFY=Full", "WHOHOLDS_QUIET=yes",
                               "WHOHOLDS_FAIL_OVER=",  "WHOHOLDS_OUTPUT_X=no", nullptr};
  Options options;
  EXPECT_EQ(ApplyEnvironment(environment, options),
            "WHOHOLDS_MIN_SIZE: '1k' is too small: the least is 4 KiB");
  EXPECT_EQ(options.min_size, Options{}.min_size);
  EXPECT_EQ(options.verify, Verify::kFull);
  EXPECT_TRUE(options.quiet);
  EXPECT_EQ(options.fail_over, std::nullopt);
  EXPECT_EQ(options.output, "");
}

TEST(ApplyEnvironment, AcceptsAClearedEnvironment) {
  Options options;
  EXPECT_EQ(ApplyEnvironment(nullptr, options), "");
}

TEST(Handoff, CarriesAnyPath) {
  Options sent;
  for (int byte = 1; byte < 256; ++byte) sent.output += static_cast<char>(byte);
  sent.output += ";verify=3:off;";
  sent.min_size = 4097;
  sent.min_finding = 1;
  sent.minor = true;
  sent.verify = Verify::kFull;
  sent.hash_key = {0x0123456789abcdef, UINT64_MAX - 1};
  Options received;
  ASSERT_TRUE(DecodeHandoff(EncodeHandoff(sent), received));
  EXPECT_EQ(received.output, sent.output);
  EXPECT_EQ(received.min_size, 4097);
  EXPECT_EQ(received.min_finding, 1);
  EXPECT_TRUE(received.minor);
  EXPECT_EQ(received.hash_key, sent.hash_key);
  EXPECT_EQ(received.verify, Verify::kFull);
}

TEST(Handoff, ADamagedOneChangesNothing) {
  for (const char* text : {"", "output", "output=9:/a;", "output=2:/a", "output=:;",
                           "output=2:/a;verify=1:x;", "output=99999999999999999999:/a;"}) {
    Options options;
    EXPECT_FALSE(DecodeHandoff(text, options)) << text;
    EXPECT_EQ(options.output, "") << text;
  }
}

}  // namespace
}  // namespace whoholds::recording

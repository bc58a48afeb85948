#include "common/arrays/feeds.h"

#include <gmock/gmock.h>

#include "common/status.h"

namespace ferry {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::vector<Port> TextModel() {
  const Shape tokens = {Size::Symbol("batch"), Size::Symbol("sequence")};
  return {{"input_ids", DType::kInt64, tokens},
          {"attention_mask", DType::kInt32, tokens},
          {"keep", DType::kBool, {3}},
          {"bias", DType::kFloat16, {Size::Symbol("sequence") + 1, 101}}};
}

Tensor Ids(Dims dims) { return {DType::kInt64, std::move(dims)}; }

std::string Refusal(const std::vector<Port>& inputs, Feeds feeds) {
  return std::string(Catch([&] { MakeUpInputs(inputs, feeds); }).message());
}

TEST(Feeds, MadeUpInputsTakeTheirSizesFromThoseGiven) {
  Feeds feeds = {{"input_ids", Ids({2, 7})}};
  EXPECT_THAT(MakeUpInputs(TextModel(), feeds), ElementsAre("attention_mask", "keep", "bias"));
  EXPECT_THAT(feeds["attention_mask"].dims(), ElementsAre(2, 7));
  EXPECT_THAT(feeds["bias"].dims(), ElementsAre(8, 101));
}

TEST(Feeds, MadeUpValuesAreValidIndicesMasksAndDivisors) {
  Feeds feeds = {{"attention_mask", Tensor(DType::kInt32, {2, 7})}};
  MakeUpInputs(TextModel(), feeds);
  EXPECT_EQ(feeds["input_ids"], Tensor::FromInts(DType::kInt64, {2, 7}, std::vector<int64_t>(14)));
  EXPECT_EQ(feeds["keep"], Tensor::FromInts(DType::kBool, {3}, {1, 1, 1}));
  std::set<double> values;
  for (int64_t i = 0; i < feeds["bias"].elements(); ++i) values.insert(feeds["bias"].DoubleAt(i));
  EXPECT_GT(values.size(), 100);
  EXPECT_THAT(values, Each(testing::AllOf(testing::Gt(0), testing::Le(1))));

  Feeds again = {{"input_ids", Ids({2, 7})}};
  MakeUpInputs(TextModel(), again);
  EXPECT_EQ(again["attention_mask"],
            Tensor::FromInts(DType::kInt32, {2, 7}, std::vector<int64_t>(14, 1)));
  EXPECT_EQ(again["bias"], feeds["bias"]);
}

TEST(Feeds, NeitherASizeNorAValueThatDecidesAShapeIsGuessed) {
  EXPECT_EQ(Refusal(TextModel(), {}),
            "dimension \"batch\" of input \"input_ids\" has no size; pass --dim batch=N or an "
            "--input");
  EXPECT_THAT(Refusal({{"axes", DType::kInt64, {1}, /*needs_value=*/true}}, {}),
              HasSubstr("input \"axes\" decides a shape"));
}

TEST(Feeds, InputsMustAgreeOnASharedDimension) {
  const Feeds feeds = {{"input_ids", Ids({2, 7})},
                       {"attention_mask", Tensor(DType::kInt32, {2, 5})}};
  EXPECT_EQ(Refusal(TextModel(), feeds),
            "input \"attention_mask\" must be int32[batch,sequence], but it is int32[2,5]; "
            "dimension \"sequence\" is 7 in input \"input_ids\"");
}

}  // namespace
}  // namespace ferry

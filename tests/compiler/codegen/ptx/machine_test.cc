// The PTX interpreter is an oracle, so it must itself be seen to compute and to refuse.

#include "tests/compiler/codegen/ptx/machine.h"

#include <gmock/gmock.h>

#include <array>

namespace ferry::ptx {
namespace {

using testing::HasSubstr;

constexpr int kThreads = 40;

// Runs one block. `body` has its thread's number in %r0, whether that is odd in %p0, and the
// address of its own word in %rd0 (global) and %rd1 (shared). Returns what thread 5 leaves in %r1.
uint32_t RunBody(const std::string& body) {
  const std::string text = R"(.version 6.0 .target sm_53 .address_size 64
      .visible .entry k(.param .u64 out) .reqntid 40, 1, 1 {
        .reg .pred %p<2>; .reg .b16 %h<2>; .reg .b32 %r<4>; .reg .b64 %rd<3>;
        .shared .align 4 .b8 tile[160];
        mov.u32 %r0, %tid.x; and.b32 %r1, %r0, 1; setp.eq.u32 %p0, %r1, 1;
        ld.param.u64 %rd0, [out]; mad.wide.u32 %rd0, %r0, 4, %rd0;
        mov.u64 %rd1, tile; mad.wide.u32 %rd1, %r0, 4, %rd1;)" +
                           body + "st.global.u32 [%rd0], %r1; ret; }";
  alignas(256) std::array<uint32_t, kThreads> words{};
  const uint32_t* address = words.data();
  const void* const parameter = static_cast<const void*>(&address);
  const std::span<std::byte> memory = std::as_writable_bytes(std::span(words));
  Launch(Parse(text).at("k"), 1, kThreads, {&parameter, 1}, {&memory, 1});
  return words[5];
}

TEST(PtxMachine, ComputesAsTheIsaSays) {
  for (const auto& [body, want] : std::initializer_list<std::pair<std::string, uint32_t>>{
           {"shr.s32 %r1, -8, 40;", 0xffffffff},
           {"mul.hi.u32 %r1, -1, 16;", 15},
           {"bfe.s32 %r1, 0x00008000, 8, 8;", 0xffffff80},
           {"bfi.b32 %r1, 0xfab, 0x11111111, 4, 8;", 0x11111ab1},
           {"prmt.b32 %r1, 0x00008011, 0x22, 0x9140;", 0xff802211},
           {"cvt.rzi.u32.f32 %r1, 0fBF800000;", 0},
           {"cvt.rn.f32.u32 %r1, 16777217;", 0x4b800000},
           {"cvt.rn.f16.f32 %h0, 0f3F801000; mov.b32 %r1, {%h0, %h0};", 0x3c003c00},
           {"fma.rn.f32 %r1, 0f3F800001, 0f3F800001, 0fBF800002;", 0x28800000},
           {"setp.ltu.f32 %p1, 0f7FC00000, 0f00000000; selp.b32 %r1, 7, 9, %p1;", 7},
           {"setp.lt.u32 %p1, %r0, 32; @%p1 shfl.sync.bfly.b32 %r1, %r0, 3, 31, -1;", 6},
           {"st.shared.u32 [%rd1], %r0; bar.sync 0; ld.shared.u32 %r1, [tile+156];", 39},
       }) {
    EXPECT_EQ(RunBody(body), want) << body;
  }
}

TEST(PtxMachine, RefusesWhatAGpuMightDoOtherwise) {
  for (const auto& [body, why] : std::initializer_list<std::pair<std::string, std::string>>{
           {"brev.b32 %r1, %r0;", "unknown instruction"},
           {"add.f32 %r1, %r0, %r0;", "without .rn"},
           {"div.u32 %r1, 1, %r0;", "division by 0"},
           {"ld.global.v2.u32 {%r2, %r3}, [%rd0];", "misaligned"},
           {"ld.global.u32 %r1, [%rd0+4];", "out of bounds"},
           {"st.shared.u32 [%rd1+-4], %r0;", "out of bounds"},
           {"ld.global.nc.u32 %r1, [%rd0];", "read-only cache"},
           {"ld.shared.u32 %r1, [%rd1];", "never written"},
           {"st.shared.u32 [%rd1], %r0; ld.shared.u32 %r1, [tile];", "a race"},
           {"@%p0 bra skip; bar.sync 0; skip:", "do not come to the barrier"},
           {"shfl.sync.bfly.b32 %r1, %r0, 1, 31, -1;", "do not come to the shuffle"},
           {"@%p0 shfl.sync.bfly.b32 %r1, %r0, 1, 31, 0xaaaaaaaa;", "outside its mask"},
           {"shfl.sync.bfly.b32 %r1, %r0, 1, 31, 0xfe;", "leaves out the thread itself"},
       }) {
    EXPECT_THAT([&] { RunBody(body); }, testing::ThrowsMessage<std::runtime_error>(HasSubstr(why)))
        << body;
  }
}

}  // namespace
}  // namespace ferry::ptx

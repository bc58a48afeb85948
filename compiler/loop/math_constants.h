// The constants of math.cc. tools/fit_math.py writes this file.
//
// A polynomial lists its coefficients from the constant up. Each error is the largest that the fit
// adds to its function's result, as a share of that result, before any rounding.

#pragma once

#include <array>
#include <cstdint>

namespace ferry::loop {
namespace float32 {

// Sums, in which every piece but the last is short enough to be multiplied exactly.
inline constexpr std::array kLn2 = {0x1.62e4p-1, 0x1.7f7d1cp-20};
inline constexpr std::array kHalfPi = {0x1.922p+0, -0x1.2aep-18, -0x1.deap-31, 0x1.184p-44,
                                       0x1.a62634p-58};
inline constexpr std::array kTwoThirds = {0x1.556p-1, -0x1.555556p-14};

// The bits of 1/(2*pi), as far as the largest number needs them.
inline constexpr std::array<uint64_t, 6> kTurn = {0x28be60db, 0x9391054a, 0x7f09d5f4,
                                                  0x7d4d3770, 0x36d8a566, 0x4f10e410};

// exp(r) = 1 + r*P(r). Error 1.2e-08.
inline constexpr std::array kExp = {0x1p+0,        0x1.00001p-1,   0x1.5554d6p-3, 0x1.55487cp-5,
                                    0x1.11304cp-7, 0x1.72034ep-10, 0x1.9a074p-13};

// exp(r) = 1 + r*P(r). Error 9.2e-08.
inline constexpr std::array kShortExp = {0x1.fffff6p-1, 0x1.fffdc2p-2, 0x1.555a7p-3, 0x1.573b4cp-5,
                                         0x1.0fa76ap-7};

// log((1 + s) / (1 - s)) = s * (2 + z*(2/3 + z*P(z))) with z = s*s. Error 8.5e-12.
inline constexpr std::array kLog = {0x1.999ap-2, 0x1.245278p-2, 0x1.dfa362p-3};

// sin(r) = r + r*z*P(z) with z = r*r. Error 3.9e-09.
inline constexpr std::array kSin = {-0x1.555544p-3, 0x1.110726p-7, -0x1.993cdep-13};

// cos(r) = 1 + z*P(z) with z = r*r. Error 6.5e-11.
inline constexpr std::array kCos = {-0x1p-1, 0x1.55553cp-5, -0x1.6c07d2p-10, 0x1.990f58p-16};

// tanh(x) = x*P(z)/Q(z) with z = x*x. Error 1.2e-08.
inline constexpr double kTanhReach = 72.25;
inline constexpr std::array kTanhP = {0x1p+0, 0x1.12b3f2p-3, 0x1.cf3582p-9, 0x1.6486fep-16,
                                      0x1.ea454p-27};
inline constexpr std::array kTanhQ = {0x1p+0, 0x1.deaf46p-2, 0x1.aa5af8p-6, 0x1.5f266ep-12,
                                      0x1.b546fap-21};

// erf(x) = x*P(z)/Q(z) with z = x*x. Error 1.6e-08.
inline constexpr double kErfReach = 15.015625;
inline constexpr std::array kErfP = {0x1.20dd74p+0, 0x1.829908p-3,  0x1.aeaaa8p-5,
                                     0x1.e5afa8p-9, 0x1.2b3384p-12, 0x1.1824bep-19};
inline constexpr std::array kErfQ = {0x1p+0,        0x1.0051dcp-1,  0x1.d0c3aap-4,
                                     0x1.e68bd2p-7, 0x1.2dcbf8p-10, 0x1.42f24cp-15};

}  // namespace float32

namespace float64 {

// Sums, in which every piece but the last is short enough to be multiplied exactly.
inline constexpr std::array kLn2 = {0x1.62e42fefa38p-1, 0x1.ef35793c7673p-45};
inline constexpr std::array kHalfPi = {0x1.921fb58p+0, -0x1.dde974p-27, 0x1.1a6263p-54,
                                       0x1.8a2e038p-81, -0x1.f1976b7ed8fbcp-110};
inline constexpr std::array kTwoThirds = {0x1.5555558p-1, -0x1.5555555555555p-28};

// The bits of 1/(2*pi), as far as the largest number needs them.
inline constexpr std::array<uint64_t, 18> kTurn = {
    0x28be60db9391054a, 0x7f09d5f47d4d3770, 0x36d8a5664f10e410, 0x7f9458eaf7aef158,
    0x6dc91b8e909374b8, 0x01924bba82746487, 0x3f877ac72c4a69cf, 0xba208d7d4baed121,
    0x3a671c09ad17df90, 0x4e64758e60d4ce7d, 0x272117e2ef7e4a0e, 0xc7fe25fff7816603,
    0xfbcbc462d6829b47, 0xdb4d9fb3c9f2c26d, 0xd3d18fd9a797fa8b, 0x5d49eeb1faf97c5e,
    0xcf41ce7de294a4ba, 0x9afed7ec47e35742};

// exp(r) = 1 + r*P(r). Error 2.0e-19.
inline constexpr std::array kExp = {0x1p+0,
                                    0x1p-1,
                                    0x1.555555555554dp-3,
                                    0x1.55555555555b8p-5,
                                    0x1.1111111111ebdp-7,
                                    0x1.6c16c16c0c93cp-10,
                                    0x1.a01a019dda328p-13,
                                    0x1.a01a01af64a9p-16,
                                    0x1.71de3d5190bebp-19,
                                    0x1.27e4f01af4989p-22,
                                    0x1.ae60243795952p-26,
                                    0x1.1ef55d21edb2ap-29,
                                    0x1.641f98d662cc8p-33,
                                    0x1.909b1029f2eddp-37};

// log((1 + s) / (1 - s)) = s * (2 + z*(2/3 + z*P(z))) with z = s*s. Error 1.1e-20.
inline constexpr std::array kLog = {
    0x1.9999999999b33p-2, 0x1.2492492457762p-2, 0x1.c71c722defd52p-3, 0x1.745ce9b2f816fp-3,
    0x1.3b1ef4ffc6bp-3,   0x1.0f7f137036f8dp-3, 0x1.0e4aa212ae06ep-3};

// sin(r) = r + r*z*P(z) with z = r*r. Error 3.7e-18.
inline constexpr std::array kSin = {-0x1.5555555555548p-3,  0x1.111111110f74ap-7,
                                    -0x1.a01a019bec9a5p-13, 0x1.71de355856da5p-19,
                                    -0x1.ae5e4e1a42ce9p-26, 0x1.5d8c1c744de51p-33};

// cos(r) = 1 + z*P(z) with z = r*r. Error 4.0e-20.
inline constexpr std::array kCos = {-0x1p-1,
                                    0x1.5555555555538p-5,
                                    -0x1.6c16c16c13aa8p-10,
                                    0x1.a01a019b18ebfp-16,
                                    -0x1.27e4f71e05171p-22,
                                    0x1.1ee9643237c9p-29,
                                    -0x1.8f70ff0375935p-37};

// tanh(x) = x*P(z)/Q(z) with z = x*x. Error 2.5e-22.
inline constexpr double kTanhReach = 1.0;
inline constexpr std::array kTanhP = {0x1p+0, 0x1.18fcd2a23e0a6p-3, 0x1.008d101e33028p-8,
                                      0x1.df79cb879f809p-16, 0x1.ebc30085ccb6ep-26};
inline constexpr std::array kTanhQ = {0x1p+0, 0x1.e1d3bea6745a8p-2, 0x1.c1595ef6c61afp-6,
                                      0x1.a46ef9d47a9a1p-12, 0x1.5b8fa0c464c19p-20};

// erf(x) = x*P(z)/Q(z) with z = x*x. Error 7.0e-19.
inline constexpr double kErfReach = 1.0;
inline constexpr std::array kErfP = {0x1.20dd750429b6dp+0,  0x1.25e6dc63c0c3bp-3,
                                     0x1.749a124c5ca2ap-5,  0x1.ec271ef9abc7ep-10,
                                     0x1.9ce5bf15bfe16p-13, 0x1.4dd0573af6aadp-24};
inline constexpr std::array kErfQ = {0x1p+0,
                                     0x1.d790af7e0b73ep-2,
                                     0x1.80422a9c89564p-4,
                                     0x1.5e641a43ae357p-7,
                                     0x1.6b119f3cadc0bp-11,
                                     0x1.5d237f945fc8p-16};

// erf(x) = 1 - exp(-x*x)*P(x)/Q(x). Error 1.6e-19.
inline constexpr double kErfTailReach = 6.0;
inline constexpr std::array kErfTailP = {
    0x1.fffffebad25adp-1, 0x1.54f3868dc3a32p+0, 0x1.c2f28079a5e1ap-1, 0x1.5654b91f93273p-2,
    0x1.28e4aecf03f1bp-4, 0x1.dcfd2b244dd9bp-8, 0x1.c14c467bc67c8p-27};
inline constexpr std::array kErfTailQ = {0x1p+0,
                                         0x1.3ae87a4b1b0f9p+1,
                                         0x1.5412a6a92783ep+1,
                                         0x1.9fcdb87a02116p+0,
                                         0x1.32c26e5282bddp-1,
                                         0x1.07164cce9c44ap-3,
                                         0x1.a6bf3862f06eap-7};

}  // namespace float64
}  // namespace ferry::loop

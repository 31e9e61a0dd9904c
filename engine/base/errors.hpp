// Failed checks throw caffe::Error. The tool prints it as one line, and pycaffe raises it.
// Caffe's sources keep glog's CHECK and LOG(FATAL) spelling; the macros are redefined here.
#pragma once

#include <glog/logging.h>

#include <optional>
#include <sstream>
#include <stdexcept>
#include <string>

namespace caffe {

class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Runs `work`, naming the layer in any Error that it throws.
template <typename Work>
auto InLayer(const std::string& name, Work work) {
  try {
    return work();
  } catch (const Error& error) {
    throw Error("Layer '" + name + "': " + error.what());
  }
}

// Hides this thread's INFO lines, whatever glog's level, which is the whole program's.
inline thread_local bool quiet_log = false;

namespace errors {

class Message {
 public:
  explicit Message(std::string condition = "") : condition_(std::move(condition)) {}
  template <typename T>
  Message& operator<<(const T& value) {
    text_ << value;
    return *this;
  }
  Message& operator<<(std::ostream& (*)(std::ostream&)) { return *this << ' '; }
  std::string str() const {
    const std::string text = text_.str();
    if (condition_.empty()) return text;
    return text + (text.empty() ? "" : " ") + "[Check failed: " + condition_ + "]";
  }

 private:
  std::string condition_;
  std::ostringstream text_;
};

// `&` binds less tightly than `<<`, so the message is complete when it is thrown.
struct Throw {
  [[noreturn]] void operator&(const Message& message) const { throw Error(message.str()); }
};

template <typename A, typename B, typename Holds>
std::optional<std::string> Compare(A a, B b, Holds holds, const char* condition) {
  if (holds(a, b)) return std::nullopt;
  return (Message() << condition << " (" << a << " vs. " << b << ")").str();
}

}  // namespace errors
}  // namespace caffe

#define CAFFE_THROW(...) ::caffe::errors::Throw() & ::caffe::errors::Message(__VA_ARGS__)

// For users' mistakes: the message stands alone, without the condition's source text.
#define REQUIRE(condition) \
  while (!(condition)) CAFFE_THROW()

#undef CHECK
#define CHECK(condition) \
  while (!(condition)) CAFFE_THROW(#condition)

#define CAFFE_CHECK_OP(a, op, b, holds)                                            \
  while (auto failed = ::caffe::errors::Compare(a, b, holds(), #a " " #op " " #b)) \
  CAFFE_THROW(*failed)
#undef CHECK_EQ
#undef CHECK_NE
#undef CHECK_LT
#undef CHECK_LE
#undef CHECK_GT
#undef CHECK_GE
#define CHECK_EQ(a, b) CAFFE_CHECK_OP(a, ==, b, std::equal_to<>)
#define CHECK_NE(a, b) CAFFE_CHECK_OP(a, !=, b, std::not_equal_to<>)
#define CHECK_LT(a, b) CAFFE_CHECK_OP(a, <, b, std::less<>)
#define CHECK_LE(a, b) CAFFE_CHECK_OP(a, <=, b, std::less_equal<>)
#define CHECK_GT(a, b) CAFFE_CHECK_OP(a, >, b, std::greater<>)
#define CHECK_GE(a, b) CAFFE_CHECK_OP(a, >=, b, std::greater_equal<>)

#undef LOG
#define LOG(severity) CAFFE_LOG_##severity
#define CAFFE_LOG_INFO                                                           \
  (::caffe::quiet_log ? static_cast<std::ostream&>(std::ostringstream().flush()) \
                      : ::google::LogMessage(__FILE__, __LINE__).stream())
#define CAFFE_LOG_WARNING ::google::LogMessage(__FILE__, __LINE__, ::google::GLOG_WARNING).stream()
#define CAFFE_LOG_ERROR ::google::LogMessage(__FILE__, __LINE__, ::google::GLOG_ERROR).stream()
#define CAFFE_LOG_FATAL CAFFE_THROW()

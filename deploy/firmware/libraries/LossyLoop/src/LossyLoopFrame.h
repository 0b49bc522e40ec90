// Frames: a zero, COBS(body, CRC-32 of the body), a zero. Numbers are little-endian.
#pragma once

#include <Arduino.h>

namespace lossyloop {

// Collects the fields of one frame, and sends it.
class FrameWriter {
 public:
  static const uint8_t MAX_BODY = 96;
  static const uint8_t MAX_TEXT = 24;

  explicit FrameWriter(uint8_t kind) { put(kind); }

  template <typename Number>
  void put(Number value) {
    memcpy(frame_ + size_, &value, sizeof value);
    size_ += sizeof value;
  }
  void putText(const char *text);  // cut to MAX_TEXT bytes, and ended by a zero
  void send(Stream &stream);

 private:
  static const uint8_t BODY = 2;  // where the body begins: after a zero and the first COBS code

  uint8_t frame_[BODY + MAX_BODY + sizeof(uint32_t) + 1];
  uint8_t size_ = BODY;
};

// Finds the undamaged frames in a stream of bytes.
class FrameReader {
 public:
  // True if this byte ends a frame. Its fields can be taken until the next byte is fed.
  bool feed(uint8_t byte);
  uint8_t remaining() const { return end_ - next_; }

  // The caller checks remaining() first.
  template <typename Number>
  Number take() {
    Number value;
    memcpy(&value, body_ + next_, sizeof value);
    next_ += sizeof value;
    return value;
  }

 private:
  void append(uint8_t byte);
  bool finish();

  uint8_t body_[64];
  uint8_t size_ = 0;
  uint8_t blockLeft_ = 0;  // bytes before the next COBS code
  bool begun_ = false;
  bool overflowed_ = false;
  uint8_t next_ = 0;
  uint8_t end_ = 0;
};

}  // namespace lossyloop

#include "LossyLoopFrame.h"

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "numbers are copied from memory as is");

namespace lossyloop {

// The CRC-32 of any body followed by its own CRC-32.
static const uint32_t RESIDUE = 0x2144DF1C;

static uint32_t crc32(const uint8_t *data, uint8_t size) {
  uint32_t crc = 0xFFFFFFFF;
  while (size--) {
    crc ^= *data++;
    for (uint8_t bit = 0; bit < 8; ++bit) {
      const bool carry = crc & 1;
      crc >>= 1;
      if (carry) crc ^= 0xEDB88320;
    }
  }
  return ~crc;
}

void FrameWriter::putText(const char *text) {
  for (uint8_t i = 0; i < MAX_TEXT && text[i]; ++i) put(text[i]);
  put('\0');
}

// No frame reaches 254 bytes, so COBS only has to replace each zero by the distance to the next.
// One write makes one packet on a board with native USB.
void FrameWriter::send(Stream &stream) {
  put(crc32(frame_ + BODY, size_ - BODY));
  put('\0');
  frame_[0] = 0;
  for (uint8_t code = BODY - 1, i = BODY; i < size_; ++i) {
    if (frame_[i]) continue;
    frame_[code] = i - code;
    code = i;
  }
  stream.write(frame_, size_);
}

bool FrameReader::feed(uint8_t byte) {
  if (byte == 0) return finish();
  if (blockLeft_) {
    append(byte);
    --blockLeft_;
  } else {
    if (begun_) append(0);
    begun_ = true;
    blockLeft_ = byte - 1;
  }
  return false;
}

void FrameReader::append(uint8_t byte) {
  if (size_ < sizeof body_) {
    body_[size_++] = byte;
  } else {
    overflowed_ = true;
  }
}

bool FrameReader::finish() {
  const bool whole =
      !overflowed_ && !blockLeft_ && size_ > sizeof RESIDUE && crc32(body_, size_) == RESIDUE;
  next_ = 0;
  end_ = whole ? size_ - sizeof RESIDUE : 0;
  size_ = blockLeft_ = 0;
  begun_ = overflowed_ = false;
  return whole;
}

}  // namespace lossyloop

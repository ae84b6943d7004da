const WORDS = ['order', 'Größe', 'the', '"refund"', '注文', 'of', 'naïve', 'line\n', 'доставка', '🙂', 'C:\\tmp', '17'];

/** Random text of about this many bytes, in several scripts and with characters that JSON must escape. */
export function prose(bytes) {
  const pick = () => WORDS[Math.floor(Math.random() * WORDS.length)];
  return Array.from({ length: Math.ceil(bytes / 7) }, pick).join(' ');
}

/** Cuts without splitting a surrogate pair. */
export function clip(text: string, maxChars: number): string {
  if (text.length <= maxChars) return text;
  const splitsPair = (text.charCodeAt(maxChars - 1) & 0xfc00) === 0xd800;
  return text.slice(0, splitsPair ? maxChars - 1 : maxChars);
}

/** A mistake in how an agent or a model was set up. Nothing was stored or sent. */
export class ConfigError extends Error {
  override readonly name = 'ConfigError';

  constructor(
    readonly code: string,
    message: string,
  ) {
    super(message);
  }
}

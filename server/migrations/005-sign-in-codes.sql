-- What a console link carries. Any node can redeem a code, which deletes its row.
create table fenceline.sign_in_codes (
  -- SHA-256 of the code, in hex.
  hash text constraint sign_in_codes_pkey primary key,
  expires_at timestamptz not null
);

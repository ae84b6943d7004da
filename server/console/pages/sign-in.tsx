import { useMutation } from '@tanstack/react-query';
import { type ReactNode, useState } from 'react';
import { signInWith } from '../api/sign-in.js';
import { Problem } from '../ui/page.js';

export function SignInPage({ notice }: { notice?: string }): ReactNode {
  const [token, setToken] = useState('');
  const [stay, setStay] = useState(false);
  const signIn = useMutation({ mutationFn: () => signInWith(token.trim(), stay) });
  return (
    <main className="sign-in">
      <form
        onSubmit={(event) => {
          event.preventDefault();
          signIn.mutate();
        }}
      >
        <h1 className="brand">
          <img src="/console/icon.svg" alt="" /> Sign in to Fenceline
        </h1>
        {notice && <p className="banner">{notice}</p>}
        <p className="muted">
          Open the link that <code>npx fenceline console</code> prints, or paste a token.
        </p>
        <label className="field">
          Token
          <input type="password" autoComplete="off" required value={token} onChange={(e) => setToken(e.target.value)} />
        </label>
        <label className="check">
          <input type="checkbox" checked={stay} onChange={(e) => setStay(e.target.checked)} /> Keep it in this browser
        </label>
        <Problem error={signIn.error} />
        <button type="submit" className="primary" disabled={signIn.isPending}>
          Sign in
        </button>
      </form>
    </main>
  );
}

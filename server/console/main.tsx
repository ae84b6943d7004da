import { QueryClientProvider } from '@tanstack/react-query';
import { createRoot } from 'react-dom/client';
import { Router } from 'wouter';
import { queries } from './api/queries.js';
import { redeemLink } from './api/sign-in.js';
import { App } from './app.js';

// A link that is pasted into an open console changes only the fragment.
addEventListener('hashchange', redeemLink);
await redeemLink();

createRoot(document.getElementById('root') as HTMLElement).render(
  <QueryClientProvider client={queries}>
    <Router base="/console">
      <App />
    </Router>
  </QueryClientProvider>,
);

-- The host agents that a node can run. During a rolling deploy, nodes differ.
alter table fenceline.nodes add column agents text[] not null default '{}';

import { useMutation, useQuery } from '@tanstack/react-query';
import { type ReactNode, useEffect, useState } from 'react';
import type { ArtifactRef, Attachment } from '#proto';
import { download, readArtifact } from '../api/downloads.js';
import { fixed } from '../api/queries.js';
import { number } from '../ui/format.js';
import { Problem } from '../ui/page.js';

/** Not SVG, which is a page with scripts when it is opened in a tab of its own. */
const PICTURE = /^image\/(png|jpeg|gif|webp)$/;

interface ArtifactProps {
  readonly artifact: ArtifactRef;
  readonly name: string;
}

export function AttachmentView({ attachment: { source, name } }: { attachment: Attachment }): ReactNode {
  if (source.case !== 'ref') return null;
  const View = PICTURE.test(source.value.mediaType) ? Picture : DownloadButton;
  return (
    <div className="attachment">
      <View artifact={source.value} name={name || 'attachment'} />
    </div>
  );
}

function Picture({ artifact, name }: ArtifactProps): ReactNode {
  const { data, error } = useQuery({
    ...fixed('picture', artifact.sha256, artifact.mediaType),
    queryFn: async () => new Blob(await readArtifact(artifact), { type: artifact.mediaType }),
    gcTime: 60_000,
  });
  const [url, setUrl] = useState<string>();
  useEffect(() => {
    if (!data) return;
    const made = URL.createObjectURL(data);
    setUrl(made);
    return () => URL.revokeObjectURL(made);
  }, [data]);
  return url ? <img src={url} alt={name} /> : <Problem error={error} />;
}

export function DownloadButton({ artifact, name }: ArtifactProps): ReactNode {
  const save = useMutation({ mutationFn: async () => download(name, await readArtifact(artifact)) });
  return (
    <>
      <button type="button" disabled={save.isPending} onClick={() => save.mutate()}>
        Download {name} <span className="muted">{number(Math.ceil(artifact.bytes / 1000))} kB</span>
      </button>
      <Problem error={save.error} />
    </>
  );
}

// Package bucket keeps blobs in an S3 bucket, each under its own name.
package bucket

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/cordon/cordon/internal/store"
)

// maxBlobBytes is well above the largest value that Cordon stores. It stops
// the code function, which is not trusted, from exhausting a reader's memory.
const maxBlobBytes = 192 << 20

// Bucket is a [store.Blobs] on S3.
type Bucket struct {
	client *s3.Client
	name   *string
}

// New returns the Bucket of that name. It makes no request.
func New(config aws.Config, name string) *Bucket {
	// A stand-in for S3 has no host name for each bucket.
	client := s3.NewFromConfig(config, func(o *s3.Options) { o.UsePathStyle = config.BaseEndpoint != nil })
	return &Bucket{client: client, name: &name}
}

// PutBlob implements [store.Blobs].
func (b *Bucket) PutBlob(ctx context.Context, name string, data []byte) error {
	if err := store.CheckBlobName(name); err != nil {
		return err
	}
	_, err := b.client.PutObject(ctx, &s3.PutObjectInput{Bucket: b.name, Key: &name, Body: bytes.NewReader(data)})
	if err != nil {
		return fmt.Errorf("write blob %s: %w", name, err)
	}
	return nil
}

// OpenBlob implements [store.Blobs]. S3 admits that a blob is missing only to a
// role that may list the bucket; any other gets an access error.
func (b *Bucket) OpenBlob(ctx context.Context, name string) (io.ReadCloser, int, error) {
	if err := store.CheckBlobName(name); err != nil {
		return nil, 0, err
	}
	out, err := b.client.GetObject(ctx, &s3.GetObjectInput{Bucket: b.name, Key: &name})
	if _, missing := errors.AsType[*types.NoSuchKey](err); missing {
		return nil, 0, store.ErrNotFound
	}
	if err != nil {
		return nil, 0, fmt.Errorf("read blob %s: %w", name, err)
	}
	size := aws.ToInt64(out.ContentLength)
	if size < 0 || size > maxBlobBytes {
		_ = out.Body.Close()
		return nil, 0, fmt.Errorf("read blob %s: it has %d bytes, and the limit is %d", name, size, maxBlobBytes)
	}
	return out.Body, int(size), nil
}

// DeleteBlob implements [store.Blobs].
func (b *Bucket) DeleteBlob(ctx context.Context, name string) error {
	if err := store.CheckBlobName(name); err != nil {
		return err
	}
	if _, err := b.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: b.name, Key: &name}); err != nil {
		return fmt.Errorf("delete blob %s: %w", name, err)
	}
	return nil
}

// Link returns a URL from which anyone who holds it can download a blob, with that
// Content-Type and Content-Disposition, until the time is up.
func (b *Bucket) Link(ctx context.Context, name, mediaType, disposition string, valid time.Duration) (string, error) {
	signed, err := s3.NewPresignClient(b.client).PresignGetObject(ctx, &s3.GetObjectInput{
		Bucket:                     b.name,
		Key:                        &name,
		ResponseContentType:        &mediaType,
		ResponseContentDisposition: &disposition,
	}, s3.WithPresignExpires(valid))
	if err != nil {
		return "", fmt.Errorf("sign a link to blob %s: %w", name, err)
	}
	return signed.URL, nil
}

// UploadLink returns a URL to which anyone who holds it can PUT a blob until the
// time is up, and the headers to send. The signature covers the size and the digest.
func (b *Bucket) UploadLink(ctx context.Context, name string, size int, sha256 string, valid time.Duration) (string, map[string]string, error) {
	sum, err := hex.DecodeString(sha256)
	if err = errors.Join(err, store.CheckBlobName(name)); err != nil {
		return "", nil, err
	}
	// S3 documents the checksum as a header, so the signer must not move it to the query.
	signer := v4.NewSigner(func(o *v4.SignerOptions) { o.DisableHeaderHoisting, o.DisableURIPathEscaping = true, true })
	signed, err := s3.NewPresignClient(b.client).PresignPutObject(ctx, &s3.PutObjectInput{
		Bucket:         b.name,
		Key:            &name,
		ContentLength:  new(int64(size)),
		ChecksumSHA256: new(base64.StdEncoding.EncodeToString(sum)),
	}, func(o *s3.PresignOptions) { o.Expires, o.Presigner = valid, signer })
	if err != nil {
		return "", nil, fmt.Errorf("sign a link to blob %s: %w", name, err)
	}
	headers := map[string]string{}
	for header := range signed.SignedHeader {
		if header != "Host" {
			headers[header] = signed.SignedHeader.Get(header)
		}
	}
	return signed.URL, headers, nil
}

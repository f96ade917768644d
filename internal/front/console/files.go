package console

import (
	"github.com/cordon/cordon/internal/base/budget"
	"github.com/cordon/cordon/internal/front/service"
)

// formFiles returns the files that were chosen in the New run form.
func (v *visit) formFiles() (files []service.NewFile, _ error) {
	if v.MultipartForm == nil {
		return nil, nil
	}
	for _, header := range v.MultipartForm.File["files"] {
		file, err := header.Open()
		if err != nil {
			return nil, err
		}
		data, err := budget.Read(v.Context(), file, int(header.Size))
		if _ = file.Close(); err != nil {
			return nil, err
		}
		files = append(files, service.NewFile{Name: header.Filename, Data: data})
	}
	return files, nil
}

func (c *console) download(v *visit) error {
	file, err := c.service.File(v.Context(), v.caller, v.PathValue("id"), v.PathValue("name"))
	if err != nil {
		return err
	}
	v.w.Header().Set("Content-Type", file.MediaType)
	v.w.Header().Set("Content-Disposition", file.Disposition)
	if err = budget.Stream(v.w, file.Write); err != nil {
		v.w.Header().Del("Content-Disposition") // or the error would be saved as the file
	}
	return err
}

"""Reading users' files. Every problem's data code is built on this package.

    files       finding files, and reading text and JSON
    names       matching names as people type them, and suggesting the nearest in a message
    tables      CSV files as people and spreadsheets save them
    records     the rows of CSV, JSON, Parquet and other files, and the roles of their columns
    images      decoding pictures such as PNG, JPEG and TIFF
    volumes     a slice of NIfTI or MetaImage, and where it lies in space
    splitting   naming splits, cutting those that a set lacks, and keeping them apart
    pretrained  finding and loading models, in a folder or on the Hugging Face hub
    encoders    such a model as a function from images or texts to features

Import from the module that you need: only `images`, `volumes` and `encoders` load heavy libraries.
"""

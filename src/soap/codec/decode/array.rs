//! `soapenc:Array` as JSON arrays: nested for several dimensions, and with nulls where it is sparse.

use super::{Decoder, Result, Unreadable, names_an_error};
use crate::formats::json::write;
use crate::formats::xml::{Tag, ns};
use crate::soap::xsd::{ArrayType, TypeId};

/// The bytes charged for each cell of an array, since the backend can declare any size without sending the items.
const CELL_COST: usize = 32;

impl<'a> Decoder<'_, 'a> {
    pub(super) fn encoded_array(&mut self, array: ArrayType) -> Result<()> {
        let attribute = |name| {
            self.reader
                .attribute(ns::is_encoding, name)
                .map(|value| &**value)
        };
        let (item_name, size) =
            match attribute("arrayType").and_then(|declared| declared.rsplit_once('[')) {
                Some((item, size)) => (Some(item), Some(size)),
                None => (attribute("itemType"), attribute("arraySize")),
            };
        let implied = item_name.and_then(|name| self.type_named(name).0);
        let (sizes, offset) = (
            size.and_then(numbers).unwrap_or_default(),
            attribute("offset").and_then(numbers),
        );
        let extra_nodes = self.extra_nodes.len();
        let mut child = self.next_child()?;
        if child.is_none() {
            self.check_no_text(extra_nodes)?;
        }
        let is_sparse = offset
            .as_ref()
            .is_some_and(|offset| offset.iter().any(|index| *index > 0))
            || (child.is_some() && self.position().is_some());
        if sizes.len() > 1 || array.dimensions > 1 || is_sparse {
            return self.laid_out(array, implied, &sizes, offset, child);
        }
        self.out.push(b'[');
        let mut index = 0_usize;
        while let Some(tag) = child {
            if self.position().is_some_and(|position| position != [index]) {
                return Err(Unreadable::new(
                    "only some of the array's items have a position",
                ));
            }
            self.array_item(array.item, implied, tag)
                .map_err(|error| error.within(index))?;
            self.out.push(b',');
            (index, child) = (index + 1, self.next_child()?);
        }
        write::close(&mut self.out, b']');
        Ok(())
    }

    fn array_item(&mut self, item: TypeId, implied: Option<TypeId>, tag: Tag<'a>) -> Result<()> {
        self.check_item_name(implied.unwrap_or(item), tag)?;
        self.item_value(item, implied, tag)
    }

    /// Refuses an item whose name suggests an error. An encoded item may have any name, but such a word must also
    /// be in the names around it, or in that of its type.
    pub(super) fn check_item_name(&mut self, item: TypeId, tag: Tag<'a>) -> Result<()> {
        if tag.local == self.harmless_item_name {
            return Ok(());
        }
        if !names_an_error(tag.local, &[]) {
            self.harmless_item_name = tag.local;
            return Ok(());
        }
        let around = (1..self.reader.depth()).map(|depth| self.reader.name_at(depth));
        let expected: Vec<&str> = around
            .chain(self.expanding.iter().map(|it| it.name))
            .chain([self.plans[item].label.as_str()])
            .collect();
        match names_an_error(tag.local, &expected) {
            true => Err(Unreadable::new(format!(
                "expected an item, found `{:.64}`",
                tag.local
            ))),
            false => Ok(()),
        }
    }

    fn item_value(&mut self, item: TypeId, implied: Option<TypeId>, tag: Tag<'a>) -> Result<()> {
        if let Some(reference) = self.reference_as(item)? {
            return self.follow(&reference, |decoder, target| {
                decoder.item_value(item, implied, target)
            });
        }
        let marks = self.marks();
        let has_value = match item == TypeId::ANY && !marks.nil {
            true => self.any(tag, &marks, implied)?,
            false => self.marked_value(
                item,
                tag,
                &super::Marks {
                    named_type: marks.named_type.or(implied.map(Some)),
                    ..marks
                },
                None,
            )?,
        };
        if !has_value {
            self.empty_item()?;
        }
        Ok(())
    }

    fn position(&self) -> Option<Vec<usize>> {
        numbers(self.reader.attribute(ns::is_encoding, "position")?)
    }

    fn laid_out(
        &mut self,
        array: ArrayType,
        implied: Option<TypeId>,
        sizes: &[usize],
        offset: Option<Vec<usize>>,
        mut child: Option<Tag<'a>>,
    ) -> Result<()> {
        let misfit = || Unreadable::new("the array's items do not fit the size that it declares");
        if sizes.is_empty()
            || sizes.len() > crate::formats::xml::MAX_DEPTH
            || (array.item != TypeId::ANY && sizes.len() != array.dimensions)
        {
            return Err(Unreadable::new(format!(
                "expected an array that declares the size of its {} dimensions",
                array.dimensions
            )));
        }
        let cost = sizes
            .iter()
            .fold(CELL_COST, |cost, size| cost.saturating_mul(*size.max(&1)));
        self.spend(cost.saturating_mul(sizes.len()))?;
        let index_of = |position: Vec<usize>| {
            let fits = position.len() == sizes.len()
                && position.iter().zip(sizes).all(|(index, size)| index < size);
            fits.then(|| {
                position
                    .iter()
                    .zip(sizes)
                    .fold(0, |flat, (index, size)| flat * size + index)
            })
            .ok_or_else(misfit)
        };
        let mut cells: Vec<Vec<u8>> = vec![Vec::new(); sizes.iter().product()];
        let mut next = offset.filter(|_| child.is_some()).map_or(Ok(0), index_of)?;
        while let Some(tag) = child {
            let (index, start) = (self.position().map_or(Ok(next), index_of)?, self.out.len());
            self.array_item(array.item, implied, tag)
                .map_err(|error| error.within(index))?;
            *cells
                .get_mut(index)
                .filter(|cell| cell.is_empty())
                .ok_or_else(misfit)? = self.out.split_off(start);
            (next, child) = (index + 1, self.next_child()?);
        }
        write_rows(&mut self.out, sizes, &cells);
        Ok(())
    }
}

fn write_rows(out: &mut Vec<u8>, sizes: &[usize], cells: &[Vec<u8>]) {
    let [rows, inner @ ..] = sizes else {
        return out.extend_from_slice(if cells[0].is_empty() {
            b"null"
        } else {
            &cells[0]
        });
    };
    let width: usize = inner.iter().product();
    out.push(b'[');
    for row in 0..*rows {
        write_rows(out, inner, &cells[row * width..][..width]);
        out.push(b',');
    }
    write::close(out, b']');
}

/// The numbers of `[2,3]` or `2 3`.
fn numbers(text: &str) -> Option<Vec<usize>> {
    text.split(['[', ']', ',', ' '])
        .filter(|piece| !piece.is_empty())
        .map(|piece| piece.parse().ok())
        .collect()
}
